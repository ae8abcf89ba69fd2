"""Stops the turn that is filling a disk, while bide and the other turns can still write."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

import anyio
import psutil
from rich.filesize import decimal

from orchestrator.files import size_of
from orchestrator.folders import Folders
from orchestrator.lifecycle.commands import CutShort
from orchestrator.machine import Disk, disks_of, processes_under
from orchestrator.turn.running import RunningTurn

_EXCUSES_IN_A_ROW = 2


class DiskWatch:
    """A program can fill a disk between two looks. So some space is set aside, and given back once it is stopped."""

    def __init__(self, folders: Folders, turns: Mapping[int, RunningTurn]) -> None:
        self._folders, self._turns = folders, turns
        self._reserves: dict[Path, IO[bytes]] = {}
        self._free_when_examined: dict[Path, int] = {}
        self._was_full_at = 0.0
        self._excused = Counter[int]()
        self._one_look_at_a_time = anyio.Lock()

    async def look(self) -> None:
        if not any(turn.executor.uses_its_folder() for turn in self._turns.values()):
            return
        async with self._one_look_at_a_time:
            for disk in disks_of(self._folders):
                if disk.free < disk.low_mark:
                    await self._examine(disk)
                    continue
                self._free_when_examined.pop(disk.folder, None)
                if disk.folder not in self._reserves and disk.free > disk.low_mark + 2 * disk.reserve:
                    await anyio.to_thread.run_sync(self._set_aside, disk)

    async def was_full_during(self, turn: RunningTurn) -> bool:
        """Say whether a turn that has failed may have failed only for want of space.

        A ticket that keeps failing so may be the cause itself, and is not excused for ever.
        """
        await self.look()
        if self._was_full_at < turn.began_at:
            return False
        self._excused[turn.ticket.id] += 1
        return self._excused[turn.ticket.id] % (_EXCUSES_IN_A_ROW + 1) != 0

    def _set_aside(self, disk: Disk) -> None:
        """The file has no name, so the space comes back even if the scheduler is killed."""
        with suppress(OSError):
            file = self._reserves[disk.folder] = tempfile.TemporaryFile(dir=disk.folder, buffering=0)  # noqa: SIM115
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, disk.reserve)
            else:
                file.write(bytes(disk.reserve))

    async def _examine(self, disk: Disk) -> None:
        """A disk that is always nearly full is examined again only once a good part of what was left has gone."""
        before = self._free_when_examined.get(disk.folder, disk.total)
        has_a_culprit = False
        if disk.free < before * 3 // 4:
            self._free_when_examined[disk.folder] = disk.free
            has_a_culprit = await self._stop_the_culprit(disk)
        # A merge or a template that ran out of space gives it back as it fails, and would do the same again.
        if disk.is_full or (has_a_culprit and Disk.of(disk.folder).is_full):
            if has_a_culprit or Disk.of(disk.folder).is_full:
                self._was_full_at = time.time()
            if reserve := self._reserves.pop(disk.folder, None):
                reserve.close()
                self._free_when_examined[disk.folder] = Disk.of(disk.folder).free

    async def _stop_the_culprit(self, disk: Disk) -> bool:
        """Measuring can take longer than filling what is left, so every turn's processes are paused meanwhile."""
        turns = {number: turn for number, turn in self._turns.items() if turn.executor.workspace != "project"}
        folders = {number: (turn.workplace.folders(), turn.began_at) for number, turn in turns.items()}
        started = {number: turn.workplace.process_ids() for number, turn in turns.items()}
        paused = await anyio.to_thread.run_sync(processes_under, started)

        def measure() -> dict[int, int]:
            for process in (process for processes in paused.values() for process in processes):
                with suppress(psutil.Error):
                    process.suspend()
            return {number: size_of(*own, since=since) for number, (own, since) in folders.items()}

        try:
            written = await anyio.to_thread.run_sync(measure)
            culprit = max(written, key=written.__getitem__, default=None)
            if culprit is None or written[culprit] < disk.low_mark // 2 or turns[culprit].writer.cut_short:
                return False
            reason = (
                f"It was filling the disk. In this turn it wrote {decimal(written[culprit])}, and "
                f"{decimal(disk.free)} was left. Remove what is not needed from {folders[culprit][0][0]} and "
                "its sandbox, or free other space, then resume the ticket."
            )
            turns[culprit].writer.cut(CutShort("filled_the_disk", reason))
            del paused[culprit]
            return True
        finally:
            for process in (process for processes in paused.values() for process in processes):
                with suppress(psutil.Error):
                    process.resume()

    def close(self) -> None:
        for reserve in self._reserves.values():
            reserve.close()
