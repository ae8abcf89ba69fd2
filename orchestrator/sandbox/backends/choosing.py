"""Chooses this machine's kind of sandbox, and finds out by running one whether it works."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import anyio

from orchestrator.sandbox.backends.bubblewrap import Bubblewrap
from orchestrator.sandbox.backends.seatbelt import Seatbelt
from orchestrator.sandbox.confinement import Confinement, SandboxError, System
from orchestrator.sandbox.toolchains import of_program

_known_to_work: set[str] = set()
"""The systems whose trial has passed in this process. If one stops working, starting a process finds that out."""
_nesting: dict[str, bool] = {}


def this_system() -> System:
    return Seatbelt() if sys.platform == "darwin" else Bubblewrap()


async def try_sandbox(system: System) -> None:
    """Raises SandboxError, with the remedy, unless a sandbox starts and hides what it should."""
    if system.name in _known_to_work:
        return
    with tempfile.TemporaryDirectory(prefix="bide-trial-") as scratch:
        inside, outside = Path(scratch, "inside").resolve(), Path(scratch, "outside")
        inside.mkdir()
        outside.touch()
        line = 'echo > written && ! (: < "$0") 2>/dev/null'
        command = system.wrap(Confinement(inside, inside, [], system.folders), ["/bin/sh", "-c", line, str(outside)])
        try:
            ran = await anyio.run_process(
                command,
                cwd=inside,
                env={"PATH": os.defpath},
                stdin=subprocess.DEVNULL,
                stderr=subprocess.STDOUT,
                check=False,
            )
        except OSError as error:
            raise SandboxError(f"{command[0]} cannot be run: {error.strerror}. Install it again.") from None
        if ran.returncode or not (inside / "written").exists():
            output = ran.stdout.decode(errors="replace").strip() or "It did not confine its trial run."
            raise SandboxError(f"{output}\n{system.remedy(output)}")
    _known_to_work.add(system.name)


async def can_nest(system: System) -> bool:
    """Say whether a confined process can start a sandbox of its own. Seatbelt and Ubuntu's AppArmor forbid that."""
    if system.name not in _nesting:
        with tempfile.TemporaryDirectory(prefix="bide-trial-") as scratch, suppress(OSError, SandboxError):
            inside, program = Path(scratch, "inside").resolve(), shutil.which("bwrap") or "bwrap"
            inside.mkdir()
            confinement = Confinement(inside, inside, [], [*system.folders, *of_program(Path(program))])
            nested = [program, "--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "/bin/sh", "-c", ":"]
            ran = await anyio.run_process(system.wrap(confinement, nested), stdin=subprocess.DEVNULL, check=False)
            _nesting[system.name] = ran.returncode == 0
    return _nesting.get(system.name, False)
