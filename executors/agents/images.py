"""Finds the attached images that a prompt names, so that a model can be shown them too."""

from dataclasses import dataclass
from pathlib import Path

from schemas.attachments import image_type

_LARGEST, _MOST_IN_A_PROMPT = 3_750_000, 9_000_000
"""In bytes. Providers refuse an image that is over 5 MB in base64. The model still has the path of a larger one."""


@dataclass(frozen=True)
class Image:
    path: Path
    media_type: str
    content: bytes


def images_named_in(prompt: str, attachments_folder: Path) -> list[Image]:
    """A prompt names an attachment by its path, on a line of its own."""
    images, room, lines = [], _MOST_IN_A_PROMPT, set(prompt.split("\n"))
    for path in sorted(attachments_folder.glob("*")):
        if str(path) in lines and path.stat().st_size <= min(_LARGEST, room):
            content = path.read_bytes()
            if media_type := image_type(content):
                images.append(Image(path, media_type, content))
                room -= len(content)
    return images
