"""Fills the free slots with turns.

There are two kinds of slot: an ordinary one for an executor, and a heavy one for `prepare` and the checks. The queue is
read by lane. A lane is the tickets that have the same executor and the same next step, and so need the same room.
"""

from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import get_args

import anyio
from anyio.abc import TaskGroup

from executors.protocol import Executor
from orchestrator.config.config import Config
from orchestrator.lifecycle.commands import Claim, CutShort
from orchestrator.lifecycle.draft import Change, Stale
from orchestrator.lifecycle.state import Setup
from orchestrator.processes.warm import WarmProcesses
from orchestrator.project import Project
from orchestrator.scheduler.queue_cache import QueueCache
from orchestrator.scheduler.room import Claimed, Room, Shortages
from orchestrator.store.reading.queue import Entry
from orchestrator.store.writing.listeners import Alarm
from orchestrator.store.writing.writer import Request
from orchestrator.turn.disk import DiskWatch
from orchestrator.turn.place.slot import Slot, SlotKind
from orchestrator.turn.running import RunningTurn
from orchestrator.turn.turn import STOPPED, run_turn
from orchestrator.workspace.location import Location
from schemas.errors import BideError
from schemas.tickets import NewTicket
from schemas.usage import Hold

_SECONDS_WHILE_SHORT = 0.5
_AHEAD_OF_EVERY_TICKET, _BEHIND_EVERY_TICKET = -(2**31), 2**31


class Claims:
    """Claims queued tickets for this scheduler, and runs a turn of each."""

    def __init__(
        self, project: Project, scheduler: str, slots: int | None, tasks: TaskGroup, warm: WarmProcesses
    ) -> None:
        self.alarm = Alarm()
        self.turn_began, self.turn_ended = Alarm(), Alarm()
        self.turns: dict[int, RunningTurn] = {}
        self.claimed: dict[int, Claimed] = {}
        self.disk = DiskWatch(project.folders, self.turns)
        self.draining = False
        """Whether the scheduler is shutting down, and so claims nothing more."""
        self._project, self._scheduler, self._slots, self._tasks = project, scheduler, slots, tasks
        self._warm, self._shortages = warm, Shortages(project.folders)
        self._queue = QueueCache(project.store.queue)
        self._holds: list[Hold] | None = None
        self._job_numbers = count(-1, -1)
        self._holds_version = self._claims_made = 0
        self._suspended_for: CutShort | None = None

    def see(self, change: Change | None) -> None:
        """Update the caches and the running turns after a commit, and wake this job if there may be work."""
        if _may_change_holds(change):
            self._holds = None
            self._holds_version += 1
        if change is None:
            self._queue.forget()
        elif turn := self.turns.get(change.ticket.id):
            turn.writer.see(change.ticket)
        is_queued = change is not None and not change.is_superseded and self._queue.see(change.ticket)
        if change is None or change.lifts_hold or is_queued:
            self.alarm.ring()

    def claims_for(self, changes: Sequence[Change | None]) -> list[Request]:
        """Claim tickets in the commit that queues them, if it is known that nothing holds them or is ahead of them."""
        if self._holds != [] or self.draining or self._suspended_for or any(map(_may_change_holds, changes)):
            return []
        latest = [change.ticket for change in changes if change and not change.is_superseded]
        queued = [
            entry for ticket in latest if (entry := self._queue.entry_of(ticket)) and ticket.id not in self.claimed
        ]
        if not queued:
            return []
        config = self._project.config.recent()
        room = self._room(config)
        lanes = room.lanes(config.executors, "ordinary")
        if not self._queue.has_only(self.claimed, lanes) or any(it.slot.wanted for it in self.claimed.values()):
            return []
        return [self._claim(config, room, it) for it in sorted(queued) if it[2] in lanes and room.has_room_for(it[2])]

    @contextmanager
    def slot_for_a_job(self) -> Iterator[Slot]:
        """Let work that belongs to no turn, such as the merge queue's checks, wait for a slot ahead of every ticket."""
        number, slot = next(self._job_numbers), Slot(None, self.alarm.ring)
        self.claimed[number] = Claimed(_AHEAD_OF_EVERY_TICKET, ("", "check"), slot)
        try:
            yield slot
        finally:
            del self.claimed[number]
            self.alarm.ring()
            self.turn_ended.ring()

    def suspend(self, reason: CutShort | None) -> None:
        """Cut every turn short for that reason, and claim no more until this is called with None."""
        self._suspended_for = reason
        if reason:
            for turn in self.turns.values():
                turn.writer.cut(reason)
        self.alarm.ring()

    async def run_once(self) -> float | None:
        """Hand out the free slots, ordinary and heavy. If the machine had no room for some, look again soon."""
        config = self._project.config.recent()
        # Count the slots before reading the holds. A turn that spends its quota stores the hold before it frees
        # its slot, so a slot that is seen to be free cannot hide a hold.
        room, claims_made = self._room(config), self._claims_made
        executors = await self.executors_not_held()
        for kind in get_args(SlotKind):
            while room.free[kind] > 0 and not self._suspended_for:
                lanes = [lane for lane in room.lanes(executors, kind) if not self.draining and room.has_room_for(lane)]
                queued = await self._queue.first(lanes, room.free[kind] + len(self.claimed)) if lanes else []
                if self._claims_made != claims_made:
                    # A commit has taken some of the slots in the meantime.
                    self.alarm.ring()
                    return None
                has_seen_all = self._hand_out(config, room, kind, queued)
                claims_made = self._claims_made
                if has_seen_all:
                    break
        return _SECONDS_WHILE_SHORT if room.is_short else None

    def _hand_out(self, config: Config, room: Room, kind: SlotKind, queued: Sequence[Entry]) -> bool:
        """Give slots to those tickets and to the turns that wait for one, all in the order of the queue.

        Return False if a lane has become full, so that the queue must be read again without it.
        """
        waiting = [
            (_BEHIND_EVERY_TICKET if it.slot.is_in_no_hurry else it.place, ticket, it.lane)
            for ticket, it in self.claimed.items()
            if it.slot.wanted == kind
        ]
        for entry in sorted([*waiting, *(entry for entry in queued if entry[1] not in self.claimed)]):
            _, ticket, lane = entry
            if ticket in self.claimed:
                if room.has_a_slot(kind, lane):
                    room.take_a_slot(kind, lane)
                    self.claimed[ticket].slot.grant()
            elif not room.has_room_for(lane):
                return False
            elif not self.draining:
                self._project.store.send(self._claim(config, room, entry))
        return True

    async def executors_not_held(self) -> list[str]:
        """Return the executors that may start turns. Also cut short the turns that a hold now forbids."""
        holds = self._holds
        if holds is None:
            version = self._holds_version
            holds = await self._project.holds()
            # If the holds changed during the read, the result is out of date and must not be cached.
            self._holds = holds if version == self._holds_version else None
        for hold in holds:
            for turn in self.turns.values():
                if hold.cause == "pause":
                    turn.writer.cut(CutShort("interrupted", f"all work was {hold.reason}"))
                elif turn.slot.wanted == "ordinary" and hold.executor in (None, turn.ticket.spec.executor):
                    turn.writer.cut(CutShort("interrupted", "its executor was held before it had started"))
        held = {hold.executor for hold in holds}
        if None in held:
            return []
        return [name for name in self._project.config.recent().executors if name not in held]

    def _room(self, config: Config) -> Room:
        """Count the room that is left for more turns. A turn that only waits for a person is not counted."""
        lingering = {ticket for ticket, turn in self.turns.items() if turn.gate.is_lingering}
        claimed = [each for ticket, each in self.claimed.items() if ticket not in lingering]
        return Room(config, self._slots, claimed, self._shortages)

    def _setup(self, ticket: int, executor: Executor, path: str | None) -> Setup:
        return Setup(
            kind=executor.kind,
            workspace=str(Location(self._project.folders, executor.workspace, str(ticket), path).folder),
            workspace_kind=executor.workspace,
            retries=executor.retries,
            has_checks=bool(executor.checks),
            on_accept=executor.on_accept if isinstance(executor.on_accept, str) else "command",
            sandboxed=executor.sandbox is not None,
            abilities=executor.abilities,
            repo_path=path,
            uses_its_folder=executor.uses_its_folder(),
        )

    def _claim(self, config: Config, room: Room, entry: Entry) -> Request:
        """Set a slot aside, and return the request for the claim. Once that has been committed, the turn runs."""
        place, ticket, lane = entry
        store, name = self._project.store, lane[0]
        repositories = config.settings.repositories
        setups = {
            repo: self._setup(ticket, config.executor_in(name, repo), it.path) for repo, it in repositories.items()
        }
        own = self._setup(ticket, config.executors[name], None)

        def for_reading(spec: NewTicket) -> Setup:
            return self._setup(ticket, config.executor_for(spec, self._project.folder), config.path_of(spec.repo))

        claim = Claim(self._scheduler, store.host, own, config.limits, store.is_shared, setups, name, for_reading)
        self.claimed[ticket] = Claimed(place, lane, Slot(room.add_a_turn(lane), self.alarm.ring))
        self._claims_made += 1
        request = Request.to_apply(ticket, claim)
        self._tasks.start_soon(self._run, config, ticket, request.future)
        return request

    async def _run(self, config: Config, ticket: int, claim: Awaitable[Change]) -> None:
        project, limits = self._project, config.limits
        try:
            # This is shielded, because a claim that commits must be followed by the end of its turn.
            with anyio.CancelScope(shield=True):
                state = (await claim).ticket
            if state.run.turn:
                executor = config.executor_for(state.spec, project.folder)
                slot = self.claimed[ticket].slot
                turn = RunningTurn(project, state, executor, limits, slot, self.alarm.ring, self._warm)
                self.turns[ticket] = turn
                self.turn_began.ring()
                if self.draining or self._suspended_for:
                    turn.writer.cut(self._suspended_for or STOPPED)
                await run_turn(turn, self.disk)
        except Stale:
            self._queue.forget()
        except BideError:
            # The store is failing, which the other jobs report. If the claim did commit, recovery ends its turn.
            await anyio.sleep(1)
        finally:
            if ticket in self.turns:
                self.turns.pop(ticket).let_go()
            del self.claimed[ticket]
            self.alarm.ring()
            self.turn_ended.ring()


def _may_change_holds(change: Change | None) -> bool:
    return change is None or bool(change.hold or change.lifts_hold or change.spent.tokens or change.spent.cost)
