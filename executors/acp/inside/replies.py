"""Reads from a model's reply, in any of the four usual formats, what it used and whether it was cut off."""

import json
from contextlib import suppress
from typing import Any, Literal

from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot

from executors.acp.settings import value_at
from schemas.values import JsonObject

Format = Literal["anthropic", "chat", "responses", "google"]
_EXTRACTORS = {
    "anthropic": ("anthropic", "default"),
    "chat": ("openai", "chat"),
    "responses": ("openai", "responses"),
    "google": ("google", "default"),
}
_CUT_OFF = {"max_tokens", "length", "max_output_tokens", "MAX_TOKENS"}


def format_at(path: str) -> Format | None:
    """Return None for a request that generates nothing."""
    if path.endswith(("/responses", "/responses/compact")):
        return "responses"
    if path.endswith((":generateContent", ":streamGenerateContent")):
        return "google"
    return "chat" if path.endswith("/chat/completions") else "anthropic" if path.endswith("/messages") else None


class Reply:
    """Takes in a reply as it arrives, whether that is one object or a stream of events."""

    def __init__(self, format: Format, is_a_stream: bool) -> None:
        self.is_cut_off = False
        self._format, self._is_a_stream = format, is_a_stream
        self._unread = bytearray()
        self._facts: JsonObject = {}

    def feed(self, data: bytes) -> None:
        self._unread += data
        if self._is_a_stream and b"\n" in data:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                self._read(line.removeprefix(b"data:"))

    def _read(self, text: bytearray) -> None:
        with suppress(ValueError, RecursionError):
            parsed = json.loads(text)
            for event in parsed if isinstance(parsed, list) else [parsed]:
                self._note(value_at(event, "message") or value_at(event, "response") or event)

    def _note(self, event: Any) -> None:
        """Later events have newer figures, but may leave out those that have not changed."""
        for name in ("model", "modelVersion"):
            self._facts[name] = value_at(event, name) or self._facts.get(name)
        for name in ("usage", "usageMetadata"):
            if isinstance(usage := value_at(event, name), dict):
                self._facts[name] = self._facts.get(name, {}) | {key: it for key, it in usage.items() if it is not None}
        reasons = [value_at(event, "stop_reason"), value_at(event, "delta", "stop_reason")]
        reasons.append(value_at(event, "incomplete_details", "reason"))
        for choice in value_at(event, "choices") or value_at(event, "candidates") or ():
            reasons += [value_at(choice, "finish_reason"), value_at(choice, "finishReason")]
        self.is_cut_off = self.is_cut_off or not _CUT_OFF.isdisjoint(map(str, reasons))

    def usage(self) -> tuple[str, Usage] | None:
        """Return the model and what it has used, once the reply has ended, or None if the reply did not say."""
        self._read(self._unread.removeprefix(b"data:"))
        provider, flavor = _EXTRACTORS[self._format]
        model = str(self._facts.get("model") or self._facts.get("modelVersion") or "")
        with suppress(ValueError, LookupError, TypeError):
            # The provider only names the format here. The model may be anybody's.
            named = self._facts | dict.fromkeys(("model", "modelVersion"), model)
            return model, get_snapshot().find_provider(None, provider, None).extract_usage(named, api_flavor=flavor)[1]
        return None
