"""One call that a flow has made on its `Job`, and how a later turn finds that call's entry in the journal.

A call is known by its kind, its name and a digest of its arguments. Identical calls are told apart by their order.

That digest alone would miss a step that changes its arguments, such as `job.step("load", importer.load)` where `load`
counts its rows in `importer.count`. A replayed step does not run, so on the next turn the count is different. So each
argument is split into **parts**, which are the items of a dict or the attributes of an object:

- A **loose** part may differ between turns although the call is the same, as `importer.count` does.
- A **firm** part is any other, such as `importer.url`.
- A part's **owner** is the argument that it belongs to, which here is `importer`.

The entry of a call with loose parts has a second digest, of only the firm ones, which is tried if the first does not
match. It is left out if two calls have the same firm parts but different owners, since it would fit both.
"""

import asyncio
import math
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from executors.python.arguments import Arguments, digest
from executors.python.branches import Branch
from executors.python.journal import Journal, JournalMismatch, label
from executors.python.older_journals import OlderCalls
from schemas.reports import Report
from schemas.values import JsonObject

Work = Callable[[], Awaitable[JsonObject | None]]
"""Makes a call for real. It returns the fields of the call's entry, or None if the gate has suspended it."""
Look = Callable[[str], JsonObject | Report]
"""Looks for what the call with this id waits for. It returns the fields of its entry, or the report to wait with."""
_HOW_TO_NAME = {
    "step": 'Give each a name of its own, such as f"fetch {item.id}", or pass its item as an argument. '
    "A library's object, such as a client, counts only by its class, so pass its URL or its id too",
    "spawn": "Give each its own key=",
    "ask": "Give each its own prompt",
    "act": "Add an argument that differs",
}


@dataclass(eq=False)
class Timeout:
    """One of the flow's own timeouts, which has run out in this run."""

    position: int
    branch: Branch
    begun_when_given: int
    """How many calls had begun by then."""


@dataclass(eq=False)
class Call:
    kind: str
    name: str
    arguments: Arguments
    branch: Branch
    number: int
    """How many calls had begun in this run, counting this one."""
    by: list[str]
    """The functions of the tasks that it is in, or nothing if the flow has only its first task."""
    look: Look | None = None
    id: str = ""
    handling: BaseException | None = None
    """The exception in whose `except` or `finally` block it was made, or its task was started."""
    state: Literal["held", "running", "waiting", "ended"] = "held"
    """A held call has not been started. A waiting one needs a reply, an approval, a message or a child."""
    position: int | None = None
    """The position of the entry that says how it ended."""
    error: BaseException | None = None
    cancellation: asyncio.CancelledError | None = None
    """What the flow has cancelled it with. It is raised when the call's turn comes."""
    timeout: Timeout | None = None
    """The last timeout that ran out around it."""
    begun_when_given: float = math.inf
    """How many calls had begun when the flow was given the outcome."""
    over_at: float = math.inf
    """How many calls were over once it was."""
    has_let_others_start: bool = False
    """Whether the calls that were held beside this waiting one have been started."""
    may_go_on: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when it is to be started, or to be given its outcome."""

    def is_before(self, other: "Call") -> bool:
        """Say whether it must be over before the other begins, however quickly each task runs."""
        was_awaited = self.branch.task.done() and other.branch in self.branch.line()
        return self.over_at < math.inf and (
            self.branch is other.branch or was_awaited or self.over_at <= other.branch.born
        )


class Identities:
    """Gives each call of one run the id that it has in the journal, or a new one."""

    def __init__(self, journal: Journal) -> None:
        entries = [journal.entries[it] for it in journal.recorded if "name" in journal.entries[it]]
        older = {entry["id"]: entry for entry in entries if "args" not in entry}
        self._older = OlderCalls(list(older.values())) if older else None
        self._ids = {entry["id"] for entry in entries}
        self._left = self._ids - older.keys()
        """The ids in the journal that no call of this run has taken yet."""
        self._by_digest = defaultdict[tuple[str, ...], deque[str]](deque)
        self._firm_parts = defaultdict[tuple[str, str], set[tuple[str, ...]]](set)
        """For each kind and name, the lists of firm parts that its entries have."""
        for entry in filter(lambda entry: entry["id"] in self._left, entries):
            kind, name = entry.get("call") or entry["waiting"], entry["name"]
            self._by_digest[kind, name, entry["args"]].append(entry["id"])
            if "firm" in entry:
                self._firm_parts[kind, name].add(tuple(entry["firm"]))
                self._by_digest[kind, name, "firm", entry["firm_args"]].append(entry["id"])
        self._counts = Counter[tuple[str, ...]]()
        self._latest: dict[tuple[str, ...], Call] = {}
        """The last call of this run with each digest."""
        self._is_ambiguous: set[tuple[str, ...]] = set()
        """The firm digests that calls with different owners have shared."""

    def identify(self, call: Call, members: dict[str, Any]) -> None:
        """Give the call the id of its entry, or a new one. Raise JournalMismatch if it could pass for another."""
        exact, firm = (call.kind, call.name, call.arguments.digest()), self._firm_key(call)
        # A twin is the last call that a later turn could not tell from this one. One that is alike has its firm parts.
        twin, self._latest[exact] = self._latest.get(exact), call
        alike, self._latest[firm] = self._latest.get(firm), call
        if alike and any(it is not alike.arguments.owners.get(name) for name, it in self._loose_owners(call)):
            self._is_ambiguous.add(firm)
        elif alike:
            twin = alike
        call.id = (self._older and self._older.take(call.kind, call.name, members)) or self._take(call, exact)
        if call.id:
            return
        while not call.id or call.id in self._ids:
            self._counts[firm] += 1
            call.id = digest((firm, self._counts[firm]))
        is_in_order = twin is None or twin.is_before(call) or (call.kind == "receive" and twin.over_at < math.inf)
        if not is_in_order and call.kind != "join":
            raise JournalMismatch(
                f"The flow calls {label(call.kind, call.name)} twice side by side, with nothing that tells the two "
                "apart, so a later turn could give one the other's result. The second was not made. "
                f"{_HOW_TO_NAME.get(call.kind, 'Make them one after the other')}. Then resume the ticket."
            )

    def _take(self, call: Call, exact: tuple[str, ...]) -> str:
        """Take the first id left that fits all of the arguments, or else their firm parts. Return "" if none does."""
        kinds_of_firm = self._firm_parts.get((call.kind, call.name), ())
        keys = [(call.kind, call.name, "firm", call.arguments.digest(only)) for only in kinds_of_firm]
        for key in (exact, *keys):
            found = self._by_digest.get(key)
            while found:
                if (id := found.popleft()) in self._left:
                    self._left.remove(id)
                    return id
        return ""

    @staticmethod
    def _firm_key(call: Call) -> tuple[str, ...]:
        return call.kind, call.name, "firm", call.arguments.digest(call.arguments.firm())

    @staticmethod
    def _loose_owners(call: Call) -> list[tuple[str, object]]:
        """Return the name and the owner of each loose part."""
        return [(name, it) for name, it in call.arguments.owners.items() if name in call.arguments.loose]

    def fields_of(self, call: Call, others: Sequence[Call]) -> JsonObject:
        """Return what every entry about the call has. `others` are the calls that it could be taken for."""
        arguments = call.arguments
        fields = {"name": call.name, "id": call.id, "args": arguments.digest(), **({"by": call.by} if call.by else {})}
        if not arguments.loose or (key := self._firm_key(call)) in self._is_ambiguous:
            return fields
        self._latest.setdefault(key, call)
        firm, owners = arguments.firm(), self._loose_owners(call)
        for other in (other for other in others if (other.kind, other.name) == (call.kind, call.name)):
            is_another = any(
                other.arguments.owners.get(name, it) is not it for name, it in owners if isinstance(it, list | set)
            )
            if is_another and other.arguments.digest(firm) == arguments.digest(firm):
                return fields
        return fields | {"firm": firm, "firm_args": arguments.digest(firm)}
