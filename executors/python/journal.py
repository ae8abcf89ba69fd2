"""A flow's journal records what its calls returned, so that the next turn can run it again from the top.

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
from schemas.text import beginning
from schemas.values import JsonObject


class JournalMismatch(BaseException):
    """The flow's calls no longer match its journal.

    This is not an `Exception`, because a flow that caught it would carry on with the wrong answers.
    """

    def __init__(self, recorded: str, found: str) -> None:
        super().__init__(
            f"The function has changed, and this ticket's journal no longer fits it: the journal has {recorded} "
            f"where the function now {found}. Restore the function, and the title and body if you have edited "
            "those, and retry. Or submit a new ticket."
        )


def _label(call: str, name: str) -> str:
    """Describe a call for an error message. A digest follows the NUL in some names, and is left out."""
    return f"{call}({beginning(name.partition(chr(0))[0], 100)!r})"


class Journal:
    """The entries of one ticket's journal. Entries and inputs are identified by their position in it."""

    def __init__(self, entries: list[Any], inputs: Iterable[Input]) -> None:
        self._entries: list[JsonObject] = list(entries)
        self._saved_count = len(entries)
        self._inputs: dict[int, JsonObject] = {}
        self.child_results: dict[int, JsonObject] = {}
        """The latest result of each child, by its ticket number."""
        self._waiting: int | None = None
        self._optional_before = 0
        """A retry may skip the calls before this position, since some were made while an exception ended the flow."""
        calls: dict[int, JsonObject] = {}
        for position, entry in enumerate(self._entries):
            if "call" in entry:
                calls[position] = entry
            elif "forget" in entry:
                del calls[entry["forget"]]
                self._optional_before = position
            self._index(position, entry)
        self._to_replay = deque(calls.items())
        self.add_inputs(inputs)

    def _index(self, position: int, entry: JsonObject) -> None:
        """Update the unused inputs, the children's results and the open wait for one entry."""
        if "input" in entry and entry["input"]["type"] == "child":
            self.child_results[entry["input"]["ticket"]] = entry["input"]
        elif "input" in entry:
            self._inputs[position] = entry["input"]
        elif "waiting" in entry:
            self._waiting = position
        elif "call" in entry:
            self._waiting = None
            for taken in entry.get("took", ()):
                del self._inputs[taken]

    def add(self, entry: JsonObject) -> int:
        """Append an entry, and return its position."""
        self._entries.append(entry)
        self._index(len(self._entries) - 1, entry)
        return len(self._entries) - 1

    def add_inputs(self, inputs: Iterable[Input]) -> None:
        for item in inputs:
            self.add({"input": item.model_dump(mode="json")})

    def dependencies(self) -> list[JsonObject]:
        return list(self.unused_inputs("dependency").values())

    def take_unsaved(self) -> list[JsonObject]:
        """Return the entries that were added since the last call. The caller must store them."""
        entries, self._saved_count = self._entries[self._saved_count :], len(self._entries)
        return entries

    def recall(self, call: str, name: str) -> tuple[int, JsonObject] | None:
        """Return the position and entry of this call, or None if the flow has not come this far before.

        Raise JournalMismatch if the journal has a different call at this point.
        """
        for queue_index, (position, entry) in enumerate(self._to_replay):
            if (entry["call"], entry["name"]) == (call, name):
                del self._to_replay[queue_index]
                return position, entry
            if position >= self._optional_before:
                raise JournalMismatch(_label(entry["call"], entry["name"]), f"calls {_label(call, name)}")
        self._to_replay.clear()
        wait = self.open_wait()
        if wait and (wait["waiting"], wait["name"]) != (call, name):
            raise JournalMismatch(_label(wait["waiting"], wait["name"]), f"calls {_label(call, name)}")
        return None

    def check_replayed(self) -> None:
        """Raise JournalMismatch if the flow has returned without making all the calls in its journal."""
        for position, entry in self._to_replay:
            if position >= self._optional_before:
                raise JournalMismatch(_label(entry["call"], entry["name"]), "returns")
        if wait := self.open_wait():
            raise JournalMismatch(_label(wait["waiting"], wait["name"]), "returns")

    def open_wait(self) -> JsonObject | None:
        """Return the entry of the call in which the flow is waiting, if there is one."""
        return None if self._waiting is None else self._entries[self._waiting]

    def unused_inputs(self, *types: str) -> dict[int, JsonObject]:
        """Return the inputs of these types that no call has used up, by position."""
        return {position: item for position, item in self._inputs.items() if item["type"] in types}

    def replies(self, *types: str) -> dict[int, JsonObject]:
        """Return the unused inputs that came after the wait began, so an old answer never settles a new question."""
        since = len(self._entries) if self._waiting is None else self._waiting
        return {position: item for position, item in self.unused_inputs(*types).items() if position > since}
