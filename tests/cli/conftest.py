import os
import pty
import re
import select
import termios
import time

import pytest

from bide import Ask
from support.embedded import script
from support.project import _FORKS, PATIENCE, _be_bide

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@pytest.fixture
async def app(project, open_app):
    """The project, open in this process, with a bide.toml whose one executor succeeds at once."""
    project.write("bide.toml", '[executors.ok]\nkind = "shell"\ncommand = ["true"]\n')
    return await open_app()


@pytest.fixture
def ticket_that(app, open_app):
    """Submits a ticket whose first turn is `step`, and runs that turn."""

    async def submit(step, title="A ticket", **options):
        opened = await open_app(scripted=script(step))
        ticket = await opened.submit(title, executor="scripted", **options)
        await opened.run(until_idle=True)
        return await opened.show(ticket.id)

    return submit


@pytest.fixture
def asking(ticket_that):
    """Opens a question whose fields are all required."""

    async def ask(**fields):
        form = {"type": "object", "properties": fields, "required": list(fields)} if fields else None
        return await ticket_that(Ask(prompt="Which one?", form=form))

    return ask


class Terminal:
    """One `bide` process on a pseudo-terminal."""

    def __init__(self, arguments, folder, env, streams, columns):
        self._master, self._slave = pty.openpty()
        termios.tcsetwinsize(self._slave, (40, columns))
        streams.mkdir()
        for name in ("stdin", "stdout", "stderr"):
            (streams / name).symlink_to(os.ttyname(self._slave))
        inherited = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR")}
        env = inherited | {"TERM": "xterm", "INPUTRC": os.devnull} | env
        self._process = _FORKS.Process(target=_be_bide, args=([str(a) for a in arguments], folder, env, streams))
        self._process.start()
        self._received, self._seen = b"", 0

    @property
    def raw(self):
        return self._received.decode(errors="ignore")

    @property
    def text(self):
        return _ESCAPES.sub("", self.raw).replace("\r", "")

    def _read_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while True:
            has_exited = self._process.exitcode is not None
            while select.select([self._master], [], [], 0.01)[0]:
                self._received += os.read(self._master, 65536)
            if condition(has_exited):
                return
            assert not has_exited and time.monotonic() < deadline, self.text

    def expect(self, text):
        """Wait for `text` to appear after what was last expected."""
        self._read_until(lambda _: text in self.text[self._seen :])
        self._seen = self.text.index(text, self._seen) + len(text)
        return self

    def press(self, keys):
        os.write(self._master, keys.encode())
        return self

    def reply(self, prompt, line):
        return self.expect(prompt).press(f"{line}\n")

    def choose(self, key):
        return self.reply("\n> ", key)

    def finish(self, status=0):
        self._read_until(lambda has_exited: has_exited)
        assert self._process.exitcode == status and "Traceback" not in self.text, self.text
        return self

    def close(self):
        self._process.kill()
        self._process.join()
        os.close(self._master)
        os.close(self._slave)


@pytest.fixture
def terminal(project, tmp_path):
    started = []

    def start(*arguments, columns=80, **env):
        started.append(Terminal(arguments, project.folder, env, tmp_path / f"terminal-{len(started)}", columns))
        return started[-1]

    yield start
    for one in started:
        one.close()
