"""Puts one of an agent's tool calls together from its updates."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from executors.acp.settings import value_at
from executors.agents.tools import OWN_TOOLS
from schemas.text.cutting import ending
from schemas.values import JsonObject

SERVER = "bide"
"""The name of the MCP server that has bide's own tools."""
_SPELLINGS = ("mcp__{server}__{tool}", "{server}_{tool}", "mcp.{server}.{tool}")
_OWN_TOOL_NAMES = {spelling.format(server=SERVER, tool=name) for name in OWN_TOOLS for spelling in _SPELLINGS}
_OUTPUT_KEPT = 20_000


@dataclass
class Call:
    """What is known so far about one of the agent's tool calls."""

    id: str
    fields: JsonObject = field(default_factory=dict)
    """The protocol's fields for the call, each with the latest value that was not empty."""
    input: JsonObject = field(default_factory=dict)
    """Its arguments. An agent may send some in one update and some in another."""
    has_input: bool = False
    """Whether the agent has sent its arguments at all, even if there are none."""
    note: str = ""
    """The text that came with the call before it ran."""
    result: str = ""
    """The end of what the call has returned."""
    output: str = ""
    """The end of every text in its updates, in which signs of the sandbox are looked for."""
    was_allowed: bool = False
    """Whether the agent asked for permission and got it."""
    is_in_transcript: bool = False
    has_ended: bool = False
    """Whether its end has been dealt with."""

    def merge(self, update: JsonObject) -> None:
        """Add what an update says about the call. Its `content` replaces the earlier one only if it has a diff."""
        given = {name: value for name, value in update.items() if value}
        if isinstance(update.get("rawInput"), dict):
            self.input, self.has_input = self.input | update["rawInput"], True
        texts = _texts([given.get("rawOutput"), given.get("content"), given.get("_meta")])
        self.output = ending("\n".join([self.output, *texts]), _OUTPUT_KEPT)
        self._keep_text(given)
        if not any(item.get("type") == "diff" for item in given.get("content", ())):
            given.pop("content", None)
        self.fields |= given

    def _keep_text(self, given: JsonObject) -> None:
        blocks = [item["content"] for item in given.get("content", ()) if item.get("type") == "content"]
        shown, raw, meta = (
            "\n".join(it.get("text", "") for it in blocks),
            given.get("rawOutput"),
            given.get("_meta", {}),
        )
        printed = "".join(
            _texts([value_at(meta, name, "data") for name in ("terminal_output", "terminal_output_delta")])
        )
        if given.get("status") not in ("completed", "failed"):
            self.note, whole = shown or self.note, ""
        else:
            # Claude's `content` is the same as its `rawOutput`, but marked up.
            whole = raw if isinstance(raw, str) else shown or ("" if self.result else "\n".join(_texts(raw)))
        self.result = ending(whole or self.result + printed, _OUTPUT_KEPT)

    @property
    def kind(self) -> str:
        return str(self.fields.get("kind", "other"))

    @property
    def title(self) -> str:
        return str(self.fields.get("title", ""))

    @property
    def is_over(self) -> bool:
        return self.fields.get("status") in ("completed", "failed")

    @property
    def is_running(self) -> bool:
        return self.fields.get("status") == "in_progress"

    @property
    def diffs(self) -> list[JsonObject]:
        return [item for item in self.fields.get("content", ()) if item.get("type") == "diff"]

    @property
    def name(self) -> str:
        """Return the tool's name, or the call's title if the agent gives no name."""
        if self.is_mcp_in_codex:
            return f"mcp.{self.input['server']}.{self.input['tool']}"
        if mcp := value_at(self.fields, "_meta", "gemini-cli", "mcp"):
            return f"mcp.{value_at(mcp, 'server_name')}.{value_at(mcp, 'tool_name')}"
        return str(
            self.fields.get("name")
            or value_at(self.fields, "_meta", "claudeCode", "toolName")
            or self.title
            or self.kind
        )

    @property
    def is_mcp_in_codex(self) -> bool:
        return self.kind == "execute" and self.input.keys() == {"server", "tool", "arguments"}

    @property
    def is_bides_own(self) -> bool:
        # A shell command's title is the command, which a model could spell like one of these.
        return (self.kind == "other" or self.is_mcp_in_codex) and self.name in _OWN_TOOL_NAMES


def _texts(value: Any) -> Iterator[str]:
    """Yield every string in a value. Each agent has its own shape for a call's output, so none is assumed."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
