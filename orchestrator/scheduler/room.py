"""Which turns this scheduler has room for: its slots of both kinds, each executor's own limit, and the machine."""

import logging
import time
from collections import Counter, deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import get_args

from orchestrator import machine
from orchestrator.config.config import Config
from orchestrator.folders import Folders
from orchestrator.lifecycle.phases import Step
from orchestrator.store.reading.queue import Lane
from orchestrator.turn.place.slot import Slot, SlotKind

log = logging.getLogger("bide")
_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_FOR_AN_AGENT_TO_GROW = 10


@dataclass
class Claimed:
    """A ticket that is being claimed, or has a turn here."""

    place: int
    lane: Lane
    slot: Slot

    @property
    def is_being_prepared(self) -> bool:
        return self.lane[1] == "start" and self.slot.held != "ordinary"


class Shortages:
    """Whether the machine has the memory and the disk for one more turn."""

    def __init__(self, folders: Folders) -> None:
        self._folders, self._looked_at = folders, -_SECONDS_BETWEEN_LOOKS
        self._shortage: str | None = None
        self._spare_memory = 0
        self._agents_started = deque[float]()

    def allow(self, is_an_agent: bool) -> bool:
        now = time.monotonic()
        if now - self._looked_at >= _SECONDS_BETWEEN_LOOKS:
            before, self._shortage = self._shortage, machine.shortage(self._folders)
            self._looked_at, self._spare_memory = now, machine.spare_memory()
            if self._shortage and not before:
                log.warning("No more turns start for now, because %s.", self._shortage)
        while self._agents_started and now - self._agents_started[0] > _SECONDS_FOR_AN_AGENT_TO_GROW:
            self._agents_started.popleft()
        # Those that have only just started have yet to take their memory.
        promised = len(self._agents_started) * machine.MEMORY_FOR_AN_AGENT if is_an_agent else 0
        return self._shortage is None and self._spare_memory >= promised

    def count_an_agent(self) -> None:
        self._agents_started.append(time.monotonic())


class Room:
    """What is free at one moment, less what has been handed out since."""

    def __init__(self, config: Config, slots: int | None, claimed: Iterable[Claimed], shortages: Shortages) -> None:
        self._config, self._shortages = config, shortages
        self.free: dict[SlotKind, int] = {"ordinary": slots or config.settings.slots, "heavy": config.heavy_slots}
        self.is_short = False
        """Whether anything has been kept back for want of memory or disk."""
        self._turns, self._being_prepared = Counter[str](), Counter[str]()
        for each in claimed:
            self._turns[each.lane[0]] += 1
            self._being_prepared[each.lane[0]] += each.is_being_prepared
            if each.slot.held:
                self.free[each.slot.held] -= 1

    def kind_for(self, lane: Lane) -> SlotKind:
        return "heavy" if lane in self._config.heavy_steps else "ordinary"

    def lanes(self, executors: Collection[str], kind: SlotKind) -> list[Lane]:
        lanes = [(name, step) for name in executors for step in get_args(Step)]
        return [lane for lane in lanes if self.kind_for(lane) == kind]

    def has_room_for(self, lane: Lane) -> bool:
        """Say whether a ticket in that lane can be claimed."""
        (name, step), kind = lane, self.kind_for(lane)
        executor = self._config.executors.get(name)
        if executor is None or self._turns[name] >= (executor.slots or float("inf")):
            return False
        # Tickets that were prepared far ahead of their work would start from an old base.
        if (kind, step) == ("heavy", "start") and self._being_prepared[name] >= self._config.heavy_slots:
            return False
        return self.has_a_slot(kind, lane)

    def has_a_slot(self, kind: SlotKind, lane: Lane) -> bool:
        executor = self._config.executors.get(lane[0])
        if self.free[kind] <= 0:
            return False
        if executor and executor.uses_its_folder() and not self._shortages.allow(self._starts_an_agent(kind, lane)):
            self.is_short = True
            return False
        return True

    def _starts_an_agent(self, kind: SlotKind, lane: Lane) -> bool:
        executor = self._config.executors.get(lane[0])
        is_for_the_executor = kind == "ordinary" and lane[1] in ("start", "work")
        return is_for_the_executor and executor is not None and executor.abilities.is_an_agent

    def take_a_slot(self, kind: SlotKind, lane: Lane) -> None:
        self.free[kind] -= 1
        if self._starts_an_agent(kind, lane):
            self._shortages.count_an_agent()

    def add_a_turn(self, lane: Lane) -> SlotKind:
        kind = self.kind_for(lane)
        self.take_a_slot(kind, lane)
        self._turns[lane[0]] += 1
        self._being_prepared[lane[0]] += (kind, lane[1]) == ("heavy", "start")
        return kind
