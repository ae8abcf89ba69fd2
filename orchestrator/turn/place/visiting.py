"""Runs a person's command in a ticket's workspace and its sandbox, on the person's own terminal."""

import asyncio
import fcntl
import os
import signal
import termios
import tty
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import anyio

from executors.interpreter import BARE_PYTHON
from executors.sandbox import Needs
from orchestrator.sandbox.confinement import SandboxError
from orchestrator.turn.place.workplace import Workplace

_TAKE_THE_TERMINAL = "import os, sys; os.login_tty(os.dup(0)); os.execvp(sys.argv[1], sys.argv[1:])"
_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


async def run_for_a_person(place: Workplace, command: Sequence[str]) -> int:
    """Return its exit status. Raises LaunchError and SandboxError."""
    command, environment = place.locate(command), place.processes.environment({})
    if place.sandbox is None:
        return await _wait_for(
            await asyncio.create_subprocess_exec(*command, cwd=place.workspace, env=environment), False
        )
    with ExitStack() as stack:
        # A program that had the person's own terminal could type into their shell.
        terminal = stack.enter_context(_terminal_of_its_own()) if os.isatty(0) and os.isatty(1) else None
        if terminal is not None:
            command = [str(BARE_PYTHON), "-I", "-S", "-c", _TAKE_THE_TERMINAL, *command]
        confined = await place.sandbox.confine(command, environment, Needs(programs=(BARE_PYTHON,)), place.worktree())
        try:
            process = await asyncio.create_subprocess_exec(
                *confined.launch.command,
                cwd=place.workspace,
                env=confined.environment,
                stdin=terminal,
                stdout=terminal,
                stderr=terminal,
                pass_fds=confined.launch.descriptors,
                start_new_session=True,
            )
            is_up = await confined.started()
            status = await _wait_for(process, True)
        finally:
            with anyio.CancelScope(shield=True):
                await confined.ended()
                await place.end_processes()
    if not is_up:
        raise SandboxError("It has said why above.")
    return status


async def _wait_for(process: asyncio.subprocess.Process, has_its_own_session: bool) -> int:
    """bide outlives the command whatever signal comes, so that it can take the workspace back from the sandbox."""
    loop = asyncio.get_running_loop()

    def pass_on(number: signal.Signals) -> None:
        # The terminal itself sends Ctrl-C to a command in this session.
        with suppress(ProcessLookupError):
            if has_its_own_session or number != signal.SIGINT:
                process.send_signal(number)

    for number in _STOPPING_SIGNALS:
        loop.add_signal_handler(number, pass_on, number)
    status = await process.wait()
    for number in _STOPPING_SIGNALS:
        loop.remove_signal_handler(number)
    return 128 - status if status < 0 else status


@contextmanager
def _terminal_of_its_own() -> Iterator[int]:
    """Yield a new terminal, and copy between it and the person's until the block ends."""
    loop, (outer, inner), settings = asyncio.get_running_loop(), os.openpty(), termios.tcgetattr(0)

    def resize() -> None:
        fcntl.ioctl(outer, termios.TIOCSWINSZ, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))

    def copy(source: int, target: int) -> bool:
        with suppress(OSError):
            data = moved = os.read(source, 1 << 16)
            while data:
                data = data[os.write(target, data) :]
            return bool(moved)
        return False

    termios.tcsetattr(inner, termios.TCSANOW, settings)
    os.set_blocking(outer, False)
    resize()
    tty.setraw(0, termios.TCSADRAIN)
    loop.add_signal_handler(signal.SIGWINCH, resize)
    loop.add_reader(0, lambda: copy(0, outer) or loop.remove_reader(0))
    loop.add_reader(outer, copy, outer, 1)
    try:
        yield inner
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)
        for descriptor in (0, outer):
            loop.remove_reader(descriptor)
        while copy(outer, 1):
            pass
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, settings)
        for descriptor in (outer, inner):
            os.close(descriptor)
