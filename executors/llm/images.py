"""Adds attached images to a conversation as it is sent. The journal keeps only their paths."""

from dataclasses import replace
from pathlib import Path

from pydantic_ai.messages import BinaryContent, ModelMessage, ModelRequest, ToolReturnPart, UserPromptPart

from executors.agents.images import images_named_in


def with_images(messages: list[ModelMessage], attachments_folder: Path) -> list[ModelMessage]:
    """Each image goes with the first request that names it."""
    shown, result = set[Path](), []
    for message in messages:
        if isinstance(message, ModelRequest):
            texts = [str(part.content) for part in message.parts if isinstance(part, UserPromptPart | ToolReturnPart)]
            images = [it for it in images_named_in("\n".join(texts), attachments_folder) if it.path not in shown]
            shown.update(image.path for image in images)
            if images:
                pictures = UserPromptPart([BinaryContent(it.content, media_type=it.media_type) for it in images])
                message = replace(message, parts=[*message.parts, pictures])
        result.append(message)
    return result
