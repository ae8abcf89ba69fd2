"""Mounts overlays on Linux, without root, in namespaces that only bide's own sandboxes enter.

An overlay shows a folder that is never written, and keeps whatever is changed in a second folder. Two mounts of the
same overlay would each miss the other's writes, so a turn mounts it once, and all of its processes share that.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import anyio

from orchestrator.files import remove_folder
from orchestrator.sandbox.confinement import Confinement, SandboxError, System

_MOUNT = """\
while [ $# != 0 ]; do
    mount -t overlay -o "userxattr,volatile,lowerdir=$1,upperdir=$2/upper,workdir=$2/work" overlay "$3" || exit
    shift 3
done
echo mounted
read -r _
"""
"""Without `volatile`, unmounting would wait until everything on the disk has been written out."""
_trials: dict[Path, bool] = {}
"""Whether overlays work in each work folder that this process has tried."""


@dataclass(frozen=True)
class Overlay:
    shared: Path
    own: Path
    """What is changed is kept in its folder `upper`."""
    shown_at: Path


class Mounted:
    """Overlays that last until this is closed, and the last process that entered their namespaces has ended."""

    def __init__(self, user: int, mounts: int) -> None:
        self._descriptors = user, mounts
        files = f"/proc/{os.getpid()}/fd"
        nsenter = shutil.which("nsenter", path=os.defpath) or "nsenter"
        self.enter = [nsenter, f"--user={files}/{user}", f"--mount={files}/{mounts}", "--preserve-credentials", "--"]
        """Put in front of a command, this lets it see the overlays."""

    @classmethod
    async def of(cls, work: Path, overlays: Sequence[Overlay]) -> Self:
        """Raises SandboxError. Paths are given from the work folder, whose own name may have a comma in it."""
        arguments = []
        for overlay in overlays:
            await anyio.to_thread.run_sync(remove_folder, overlay.own / "work")
            for name in ("upper", "work"):
                (overlay.own / name).mkdir(parents=True, exist_ok=True)
            arguments += [overlay.shared.relative_to(work), overlay.own.relative_to(work), overlay.shown_at]
        command = ["unshare", "--user", "--map-root-user", "--mount", "/bin/sh", "-c", _MOUNT, "sh", *arguments]
        try:
            async with await anyio.open_process(
                list(map(str, command)), cwd=work, stderr=subprocess.STDOUT, start_new_session=True
            ) as holder:
                assert holder.stdout is not None
                said = await anext(holder.stdout, b"")
                if said == b"mounted\n":
                    return cls(*(os.open(f"/proc/{holder.pid}/ns/{name}", os.O_RDONLY) for name in ("user", "mnt")))
        except OSError as error:
            said = str(error).encode()
        raise SandboxError(f"Its dependencies cannot be mounted: {said.decode(errors='replace').strip()}")

    def close(self) -> None:
        for descriptor in self._descriptors:
            os.close(descriptor)


async def overlays_work(work: Path, system: System) -> bool:
    """Find out by using one. It depends on the kernel, on what users are allowed, and on the file system."""
    if work not in _trials:
        scratch = Path(tempfile.mkdtemp(prefix="overlay-trial-", dir=work))
        try:
            _trials[work] = system.can_mount and await _try_one(work, scratch, system)
        except SandboxError:
            _trials[work] = False
        finally:
            remove_folder(scratch)
    return _trials[work]


async def _try_one(work: Path, scratch: Path, system: System) -> bool:
    overlay = Overlay(scratch / "shared", scratch / "own", scratch / "inside/shown")
    for folder in (overlay.shared / "folder/inner", overlay.shown_at):
        folder.mkdir(parents=True)
    mounted = await Mounted.of(work, [overlay])
    try:
        confinement = Confinement(overlay.shown_at, scratch / "inside", [], system.folders, enter=mounted.enter)
        command = system.wrap(confinement, ["/bin/sh", "-c", "rm -r folder && mkdir folder && ! ls folder/inner"])
        ran = await anyio.run_process(command, env={"PATH": os.defpath}, stdin=subprocess.DEVNULL, check=False)
    finally:
        mounted.close()
    return ran.returncode == 0 and (overlay.shared / "folder/inner").exists()
