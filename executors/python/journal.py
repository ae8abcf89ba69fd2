"""A flow's journal records how its calls ended, and in what order, so that the next turn can run it again from the top.

Each entry is a JSON object of one of these kinds:

- `{"call", "name", "id", "args", ...}`: a call that is over, with its `value`, or how it was `refused`, `raised` or
  `cancelled`. If there are two for one id, the call was cancelled before the flow could be given its result. `args` is
  the digest of its arguments, and `firm_args` that of the `firm` ones, if others may differ.
  `by` names its tasks' functions.
- `{"waiting", "name", "id", "args"}`: the turn ended in this call. Its reply is among the inputs after it.
- `{"timeout"}` and `{"deadline"}`: one of the flow's timeouts ran out, or the ticket began to wait inside it.
- `{"input"}`: something that the flow was given. A call that uses it up names it in `took`.
- `{"ticket"}`: the title, the body and the id from here on. `{"patch"}`: what `job.patched` says.
- `{"forget"}`: that entry was part of the flow's failure, so a retry does without it.
- `{"anyway"}`: the flow no longer fitted. If a person resumes it, it need not come to the entries before this one.
"""

import heapq
import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from executors.python.older_journals import add_missing_ids
from schemas import sizes
from schemas.inputs import Input
from schemas.text.cutting import beginning
from schemas.values import JsonObject

FOR_A_PERSON = ("ask", "blocked", "review", "act")
"""The kinds of call in which a flow can wait for a person."""


class JournalMismatch(Exception):
    """The journal cannot be replayed, or could not be later. This ends the turn, and the flow cannot catch it."""

    @classmethod
    def at(cls, recorded: JsonObject, found: str) -> "JournalMismatch":
        call = label(recorded.get("call") or recorded["waiting"], recorded["name"])
        if found == f"calls {call}":
            problem = (
                f"The flow now calls {call} with other arguments than this ticket's journal has. An argument, or a "
                "value that the function or its object has captured, may vary between runs, as the time or a "
                "temporary folder does. Get that from a step of its own. If the flow was changed, restore it"
            )
        else:
            problem = (
                f"This ticket's journal no longer fits the flow: the journal has {call} where the flow now {found}. "
                "If a value that varies between runs leads to that, get it from a step. If the flow was changed, "
                "restore it"
            )
        return cls(
            f"{problem}, or put the change behind job.patched, and retry. "
            "If you resume the ticket as it is, the calls that the journal does not have are made as new ones."
        )


def label(kind: str, name: str) -> str:
    """Describe a call for an error message. A digest follows the NUL in some names, and is left out."""
    return f"{kind}({beginning(str(name).partition(chr(0))[0], 100)!r})"


class Journal:
    """The entries of one ticket's journal. Entries and inputs are identified by their position in it."""

    def __init__(self, entries: list[Any], inputs: Iterable[Input]) -> None:
        self.entries: list[JsonObject] = list(entries)
        self.saved_count = len(entries)
        self.child_results: dict[int, JsonObject] = {}
        """The latest result of each child, by its ticket number."""
        self.moved_actions = defaultdict[tuple[tuple[str, str], ...], set[str]](set)
        """The names of the actions from before each move of the workspace, by the paths that it renamed."""
        for entry in filter(lambda entry: "moved" in entry, self.entries):
            self.moved_actions[tuple(entry["moved"].items())].add(entry["name"])
        self.older_spawns = {it["name"] for it in self.entries if it.get("call") == "spawn" and "args" not in it}
        self._inputs: dict[int, JsonObject] = {}
        self._waits: dict[str, int] = {}
        forgotten = {entry["forget"] for entry in self.entries if "forget" in entry}
        add_missing_ids(self.entries, forgotten)
        for position, entry in enumerate(self.entries):
            self._index(position, entry)
        self.forgotten = {(self.entries[it].get("call"), self.entries[it].get("name")) for it in forgotten}
        self._last = {
            kind: at for at, entry in enumerate(self.entries) for kind in ("forget", "anyway") if kind in entry
        }
        self.recorded = self._what_to_replay(forgotten)
        """The positions of the entries that a flow comes to again, in order."""
        self.add_inputs(inputs)

    def _what_to_replay(self, forgotten: set[int]) -> list[int]:
        kept: dict[object, list[int]] = defaultdict(list)
        for position, entry in enumerate(self.entries):
            if position in forgotten:
                kept.pop(entry.get("id"), None)
            elif "call" in entry:
                kept[entry["id"]] = [*(it for it in kept[entry["id"]] if "waiting" in self.entries[it]), position]
            elif "waiting" in entry:
                kept[entry["id"]].append(position)
            elif "timeout" in entry or ("deadline" in entry and self.is_since_the_last_failure(position)):
                kept[position].append(position)
        return sorted(position for positions in kept.values() for position in positions)

    def is_since_the_last_failure(self, position: int) -> bool:
        return position > self._last.get("forget", -1)

    def is_optional(self, position: int) -> bool:
        """Say whether a flow that never comes to this entry is still the same flow."""
        entry = self.entries[position]
        # Earlier formats let a flow be changed freely after a failure.
        was_free = "args" not in entry and not self.is_since_the_last_failure(position)
        # An action that only waited has not run, and its approval cannot be used for another.
        has_no_outcome = "name" not in entry or "cancelled" in entry or entry.get("waiting") == "act"
        return has_no_outcome or was_free or position < self._last.get("anyway", -1)

    def _index(self, position: int, entry: JsonObject) -> None:
        """Update the unused inputs, the children's results and the open waits for one entry."""
        if "input" in entry and entry["input"]["type"] == "child":
            self.child_results[entry["input"]["ticket"]] = entry["input"]
        elif "input" in entry:
            self._inputs[position] = entry["input"]
        elif "waiting" in entry:
            self._waits[entry["id"]] = position
        elif "call" in entry:
            self._waits.pop(entry["id"], None)
            for taken in entry.get("took", ()):
                del self._inputs[taken]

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


class Recorded:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.ahead = list(journal.recorded)
        """A heap of positions."""
        self.endings = {journal.entries[it]["id"]: it for it in self.ahead if "call" in journal.entries[it]}
        self._passed_over = defaultdict[str, list[int]](list)

    def take_next(self) -> int:
        return heapq.heappop(self.ahead)

    def pass_over_next(self) -> None:
        entry = self._journal.entries[self.ahead[0]]
        self._passed_over[entry.get("around") or entry.get("id", "")].append(self.take_next())

    def bring_back(self, call: str) -> None:
        for position in self._passed_over.pop(call, ()):
            heapq.heappush(self.ahead, position)

    def drop(self, position: int | None) -> None:
        if position is not None and position in self.ahead:
            self.ahead.remove(position)
            heapq.heapify(self.ahead)

    def missed(self) -> list[int]:
        """Return the entries that were passed over, and that the same flow is bound to come to."""
        passed = (position for positions in self._passed_over.values() for position in positions)
        return sorted(position for position in passed if not self._journal.is_optional(position))

    def reached(self) -> int:
        """Return the position up to which the flow has come."""
        return min([*self.ahead[:1], *self.missed()], default=len(self._journal.entries))
