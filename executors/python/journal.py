"""A flow's journal: what its calls returned, so that the next turn can run it again from the top.

Each entry is a JSON object of one of four kinds:

- `{"call", "name", ...}`: a call that is over, with its `value`, or how it was `refused` or `raised`.
- `{"waiting", "name"}`: the turn ended in this call. Its reply is among the inputs after it.
- `{"input"}`: something that the flow was given. A call that uses it up names it in `took`.
- `{"forget"}`: that call's exception ended the flow, so a retry makes the call again.
"""

from collections import deque
from collections.abc import Iterable
from typing import Any

from schemas.inputs import Input
from schemas.values import JsonObject


class Mismatch(BaseException):
    """Not an `Exception`: a flow that caught it would carry on with the wrong answers."""

    def __init__(self, recorded: str, found: str) -> None:
        super().__init__(
            f"The function has changed, and this ticket's journal no longer fits it: the journal has {recorded} "
            f"where the function now {found}. Restore the function and retry, or submit a new ticket."
        )


def _label(call: str, name: str) -> str:
    return f"{call}({name.partition(chr(0))[0][:100]!r})"


class Journal:
    def __init__(self, entries: list[Any], inputs: Iterable[Input]) -> None:
        self._entries: list[JsonObject] = list(entries)
        self._saved = len(entries)
        self._inputs: dict[int, JsonObject] = {}
        self.outcomes: dict[int, JsonObject] = {}
        """The latest of each child."""
        self._waiting: int | None = None
        self._optional_before = 0
        """Calls made while an exception ended the flow; on a retry it may not come by them again."""
        calls: dict[int, JsonObject] = {}
        for at, entry in enumerate(self._entries):
            if "call" in entry:
                calls[at] = entry
            elif "forget" in entry:
                del calls[entry["forget"]]
                self._optional_before = at
            self._index(at, entry)
        self._to_replay = deque(calls.items())
        self.add_inputs(inputs)

    def _index(self, at: int, entry: JsonObject) -> None:
        if "input" in entry and entry["input"]["type"] == "child":
            self.outcomes[entry["input"]["ticket"]] = entry["input"]
        elif "input" in entry:
            self._inputs[at] = entry["input"]
        elif "waiting" in entry:
            self._waiting = at
        elif "call" in entry:
            self._waiting = None
            for taken in entry.get("took", ()):
                del self._inputs[taken]

    def add(self, entry: JsonObject) -> int:
        self._entries.append(entry)
        self._index(len(self._entries) - 1, entry)
        return len(self._entries) - 1

    def add_inputs(self, inputs: Iterable[Input]) -> None:
        for item in inputs:
            self.add({"input": item.model_dump(mode="json")})

    def dependencies(self) -> list[JsonObject]:
        return list(self.unused("dependency").values())

    def unsaved(self) -> list[JsonObject]:
        entries, self._saved = self._entries[self._saved :], len(self._entries)
        return entries

    def recall(self, call: str, name: str) -> tuple[int, JsonObject] | None:
        """The entry of this call, or None if the flow has not come this far before."""
        for position, (at, entry) in enumerate(self._to_replay):
            if (entry["call"], entry["name"]) == (call, name):
                del self._to_replay[position]
                return at, entry
            if at >= self._optional_before:
                raise Mismatch(_label(entry["call"], entry["name"]), f"calls {_label(call, name)}")
        self._to_replay.clear()
        if (wait := self.wait()) and (wait["waiting"], wait["name"]) != (call, name):
            raise Mismatch(_label(wait["waiting"], wait["name"]), f"calls {_label(call, name)}")
        return None

    def check_replayed(self) -> None:
        for at, entry in self._to_replay:
            if at >= self._optional_before:
                raise Mismatch(_label(entry["call"], entry["name"]), "returns")
        if wait := self.wait():
            raise Mismatch(_label(wait["waiting"], wait["name"]), "returns")

    def wait(self) -> JsonObject | None:
        return None if self._waiting is None else self._entries[self._waiting]

    def unused(self, *types: str) -> dict[int, JsonObject]:
        return {at: item for at, item in self._inputs.items() if item["type"] in types}

    def replies(self, *types: str) -> dict[int, JsonObject]:
        """Only what came after the wait began: an old answer never settles a new question."""
        since = len(self._entries) if self._waiting is None else self._waiting
        return {at: item for at, item in self.unused(*types).items() if at > since}
