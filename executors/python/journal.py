"""A flow's journal records how its calls ended, and in what order, so that the next turn can run it again from the top.

Each entry is a JSON object of one of five kinds:

- `{"call", "name", "id", ...}`: a call that is over, with its `value`, or how it was `refused`, `raised` or
  `cancelled`. If there are two for one id, the call was cancelled before the flow could be given its result.
- `{"waiting", "name", "id"}`: the turn ended in this call. Its reply is among the inputs after it.
- `{"timeout"}`: one of the flow's timeouts ran out while a call was under way.
- `{"input"}`: something that the flow was given. A call that uses it up names it in `took`.
- `{"forget"}`: that entry was part of the flow's failure, so a retry does without it.

Journals of format 0001 and 0002 have no ids, since their calls were made one after another.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from schemas import sizes
from schemas.inputs import Input
from schemas.text.cutting import beginning
from schemas.values import JsonObject

FOR_A_PERSON = ("ask", "blocked", "review", "act")
"""The kinds of call in which a flow can wait for a person."""


class JournalMismatch(Exception):
    """The flow's calls no longer match its journal. This ends the turn, and the flow cannot catch it."""

    def __init__(self, recorded: JsonObject, found: str) -> None:
        call = label(recorded.get("call") or recorded["waiting"], recorded["name"])
        super().__init__(
            f"The function has changed, and this ticket's journal no longer fits it: the journal has {call} "
            f"where the function now {found}. Restore the function, and the title and body if you have edited "
            "those, and retry. Or submit a new ticket."
        )


def label(kind: str, name: str) -> str:
    """Describe a call for an error message. A digest follows the NUL in some names, and is left out."""
    return f"{kind}({beginning(str(name).partition(chr(0))[0], 100)!r})"


class CallIds:
    """Gives each call an id that is the same on every turn."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def next(self, kind: str, name: str, after: str | None = None) -> str:
        """A call in a branch names the one that it comes `after`, so that branches can use the same names."""
        place = ascii((kind, name, after))
        self._counts[place] += 1
        return hashlib.sha256(f"{place}{self._counts[place]}".encode()).hexdigest()[:16]


class Journal:
    """The entries of one ticket's journal. Entries and inputs are identified by their position in it."""

    def __init__(self, entries: list[Any], inputs: Iterable[Input]) -> None:
        self.entries: list[JsonObject] = list(entries)
        self.saved_count = len(entries)
        self.child_results: dict[int, JsonObject] = {}
        """The latest result of each child, by its ticket number."""
        self.deadlines: dict[str, str] = {}
        """When each timeout runs out, if it was running when an earlier turn ended in a wait."""
        self.optional_before = 0
        """A retry may skip the calls before this position, since the function may have been corrected."""
        self.moved_actions = defaultdict[tuple[tuple[str, str], ...], set[str]](set)
        """The names of the actions from before each move of the workspace, by the paths that it renamed."""
        for entry in filter(lambda entry: "moved" in entry, self.entries):
            self.moved_actions[tuple(entry["moved"].items())].add(entry["name"])
        self._inputs: dict[int, JsonObject] = {}
        self._waits: dict[str, int] = {}
        forgotten = self._forgotten()
        self.calls_without_ids = self._add_missing_ids(forgotten)
        for position, entry in enumerate(self.entries):
            self._index(position, entry)
        self.recorded = self._what_to_replay(forgotten)
        """The position of the entry that counts, by the id of its call or its timeout."""
        self.add_inputs(inputs)

    def _forgotten(self) -> set[int]:
        forgotten = set()
        for position, entry in enumerate(self.entries):
            if "forget" in entry:
                self.optional_before = position
                # What followed a failure in a journal without ids can only have been its handling.
                following = range(entry["forget"], position)
                forgotten |= {entry["forget"], *(it for it in following if "id" not in self.entries[it])}
        return forgotten

    def _add_missing_ids(self, forgotten: set[int]) -> int:
        """Give the calls of an older journal the ids that they would get now, and return how many there are."""
        ids, count, waiting = CallIds(), 0, None
        for position, entry in enumerate(self.entries):
            kind = entry.get("call") or entry.get("waiting")
            if kind and "id" not in entry and position not in forgotten:
                if waiting is None:
                    waiting, count = ids.next(kind, entry["name"]), count + 1
                self.entries[position] = entry | {"id": waiting}
            if "call" in entry and "id" not in entry:
                self.entries[position] = entry | {"id": waiting}
                waiting = None
        return count

    def _what_to_replay(self, forgotten: set[int]) -> dict[str, int]:
        kept = [position for position in range(len(self.entries)) if position not in forgotten]
        ended = {self.entries[it]["id"]: it for it in kept if {"call", "timeout"} & self.entries[it].keys()}
        return self._waits | ended

    def _index(self, position: int, entry: JsonObject) -> None:
        """Update the unused inputs, the children's results and the open waits for one entry."""
        if "input" in entry and entry["input"]["type"] == "child":
            self.child_results[entry["input"]["ticket"]] = entry["input"]
        elif "input" in entry:
            self._inputs[position] = entry["input"]
        elif "waiting" in entry and "id" in entry:
            self._waits[entry["id"]] = position
            self.deadlines |= entry.get("deadlines", {})
        elif "call" in entry:
            self._waits.pop(entry["id"], None)
            for taken in entry.get("took", ()):
                del self._inputs[taken]
        elif "forget" in entry:
            # A retry gets the whole of its time again.
            self.deadlines = {}

    def add(self, entry: JsonObject) -> int:
        """Append an entry, and return its position."""
        self.entries.append(entry)
        self._index(len(self.entries) - 1, entry)
        return len(self.entries) - 1

    def add_inputs(self, inputs: Iterable[Input]) -> None:
        for item in inputs:
            self.add({"input": item.model_dump(mode="json")})

    def dependencies(self) -> list[JsonObject]:
        return list(self.unused_inputs("dependency").values())

    def take_unsaved(self) -> list[JsonObject]:
        """Return the entries that were added since the last call. The caller must store them."""
        entries, self.saved_count = self.entries[self.saved_count :], len(self.entries)
        return entries

    def take_for_a_checkpoint(self) -> list[JsonObject]:
        """Do as `take_unsaved` does, but leave the results that would make one checkpoint too large."""
        entries: list[JsonObject] = []
        size = 0
        for entry in self.entries[self.saved_count :]:
            earlier_size, size = size, size + (len(json.dumps(entry)) if "call" in entry else 0)
            if earlier_size and size > sizes.STATE and "call" in entry:
                break
            entries.append(entry)
        self.saved_count += len(entries)
        return entries

    def open_wait(self, call: str) -> JsonObject | None:
        """Return the entry of the last turn that ended in the call with this id, if one did."""
        return self.entries[self._waits[call]] if call in self._waits else None

    def unused_inputs(self, *types: str) -> dict[int, JsonObject]:
        """Return the inputs of these types that no call has used up, by position."""
        return {position: item for position, item in self._inputs.items() if item["type"] in types}

    def replies(self, call: str, *types: str) -> dict[int, JsonObject]:
        """Return the unused inputs that came while this call was shown, so no answer settles another question."""
        since = self._waits.get(call, len(self.entries))
        later = (at for at in range(since + 1, len(self.entries)) if self.entries[at].get("waiting") in FOR_A_PERSON)
        until = next(later, len(self.entries))
        return {position: item for position, item in self.unused_inputs(*types).items() if since < position < until}
