"""Chooses this machine's kind of sandbox, and finds out by running one whether it works."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio

from orchestrator.runner.sandbox.bubblewrap import Bubblewrap
from orchestrator.runner.sandbox.confinement import Confinement, SandboxError, System
from orchestrator.runner.sandbox.seatbelt import Seatbelt

_known_to_work: set[str] = set()
"""The systems whose trial has passed in this process. If one stops working, starting a process finds that out."""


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
