"""Makes a model's response safe to store and to send back, and counts what it used."""

import json
import re
import uuid
from dataclasses import replace

from pydantic_ai.messages import ModelResponse, ModelResponsePart, TextPart, ThinkingPart, ToolCallPart

from executors.agents.prices import CHARACTERS_IN_A_TOKEN, TokenCount, price
from schemas import sizes
from schemas.errors import BideError
from schemas.text.cutting import middle_cut, repaired, repaired_json

_LONGEST_TEXT = 200_000


def tidied(response: ModelResponse) -> tuple[ModelResponse, dict[str, str]]:
    """Return the response with its text repaired, and what is wrong with each call that cannot be made, by its id.

    A server refuses a conversation that has broken JSON or a repeated id in it, even if its own model wrote them.
    """
    parts: list[ModelResponsePart] = []
    problems, ids = {}, set[str]()
    for part in response.parts:
        if isinstance(part, TextPart | ThinkingPart):
            part = replace(part, content=middle_cut(repaired(part.content), _LONGEST_TEXT))
        elif isinstance(part, ToolCallPart):
            arguments, problem = _arguments_of(part)
            id = repaired(part.tool_call_id) if part.tool_call_id not in ids else f"call_{uuid.uuid4().hex[:24]}"
            name = re.sub(r"[^\w.-]", "_", part.tool_name, flags=re.ASCII)[:64] or "unnamed"
            part = ToolCallPart(
                name,
                arguments,
                id,
                id=part.id,
                provider_name=part.provider_name,
                provider_details=part.provider_details,
            )
            ids.add(id)
            if problem:
                problems[id] = problem
        parts.append(part)
    if response.finish_reason == "length" and parts and isinstance(parts[-1], ToolCallPart):
        cut_off = "The call was cut off at your limit on output, so it was not made. Make it in smaller pieces."
        problems[parts[-1].tool_call_id] = cut_off
    return replace(response, parts=parts), problems


def _arguments_of(call: ToolCallPart) -> tuple[dict[str, object], str | None]:
    try:
        given = sizes.parse_json(call.args or "{}", "The call") if isinstance(call.args, str) else call.args or {}
        given = repaired_json(given)
        sizes.check_size(given, "The call", sizes.TEXT)
    except BideError as error:
        return {}, error.message
    except RecursionError:
        return {}, "The call is nested too deeply. Flatten it."
    return (given, None) if isinstance(given, dict) else ({}, "The arguments must be one JSON object.")


def usage_of(response: ModelResponse, request_characters: int) -> tuple[int, float]:
    """Return its tokens and their estimated cost. A server need not count tokens, and then they are estimated too."""
    usage = response.usage
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    tokens = TokenCount(max(usage.input_tokens - read - written, 0), read, written, usage.output_tokens)
    if not tokens.total:
        characters = len(response.text or "") + sum(len(json.dumps(call.args)) for call in response.tool_calls)
        tokens = TokenCount(
            fresh=request_characters // CHARACTERS_IN_A_TOKEN, output=characters // CHARACTERS_IN_A_TOKEN
        )
    return tokens.total, price(response.model_name or "", tokens)
