"""A project on disk, and the command line run on it in real processes."""

import json
import multiprocessing
import os
import signal
import sys
import tempfile
import textwrap
import time
from contextlib import suppress
from pathlib import Path

from orchestrator.folders import data_folder_of
from orchestrator.moving import OpenFolders

# Forked from a server that has done the slow imports, so that a command starts in a fraction of the time.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *("pytest", "support.project", "alembic.command", "jsonschema"),
        *("orchestrator.ui.cli.main", "orchestrator.ui.cli.session", "orchestrator.ui.cli.scheduling"),
        *("orchestrator.scheduler.scheduler", "orchestrator.policy.reloader", "orchestrator.store.copying"),
        *("executors.acp.conversation", "executors.llm.loop", "executors.llm.models", "pydantic_ai.models.openai"),
    ]
)
PATIENCE = 90


def _be_bide(arguments, folder, environment, streams, wrapper=()):
    from orchestrator.ui.cli.main import main

    os.setsid()
    # A suite that is run in the background, or under nohup, inherits "ignore" for these.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(os.open(streams / name, os.O_RDWR), number)
    if wrapper:
        os.execvp(wrapper[0], [*wrapper, str(Path(sys.executable).with_name("bide")), *arguments])
    sys.stdin = sys.__stdin__ = os.fdopen(0)
    sys.argv = ["bide", *arguments]
    main()


class Command:
    """One `bide` process."""

    def __init__(self, arguments, folder, env, stdin, scratch, wrapper):
        self._streams = Path(tempfile.mkdtemp(dir=scratch))
        for name, content in (("stdin", stdin), ("stdout", b""), ("stderr", b"")):
            (self._streams / name).write_bytes(content.encode() if isinstance(content, str) else content)
        self._process = _FORKS.Process(
            target=_be_bide, args=([str(a) for a in arguments], folder, {**os.environ, **env}, self._streams, wrapper)
        )
        self._process.start()
        self.pid = self._process.pid

    @property
    def out(self):
        return (self._streams / "stdout").read_text()

    @property
    def err(self):
        return (self._streams / "stderr").read_text()

    @property
    def status(self):
        return self._process.exitcode

    @property
    def json(self):
        return json.loads(self.out)

    def wait(self):
        self._process.join(PATIENCE)
        assert self.status is not None, f"bide is still running.\n{self.out}\n{self.err}"
        assert "Traceback" not in self.err, self.err
        return self

    def kill(self, number=signal.SIGKILL):
        if self.status is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)
        return self


class Project:
    def __init__(self, folder, scratch):
        self.folder, self._scratch = folder, scratch
        self.env = {}
        self.wrapper = []
        """A command that starts bide, if it is not to be started directly."""
        self._started = []

    def __truediv__(self, name):
        return self.folder / name

    @property
    def data(self):
        return data_folder_of(self.folder)

    @property
    def work(self):
        """The folder that has its workspaces and sandboxes. It is chosen when the project is first opened."""
        if not (self.data / "folders.json").exists():
            OpenFolders(self.folder, None).close()
        return Path(json.loads((self.data / "folders.json").read_text())["work"])

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def flow(self, source, table=""):
        """A project whose one executor, `flow`, is the function `run` in `source`."""
        self.write("flow.py", source)
        executor = '[executors.flow]\nkind = "python"\ntarget = "flow.py:run"\n'
        self.write("bide.toml", executor + textwrap.dedent(table))

    def start(self, *arguments, env=None, stdin="", cwd=None):
        command = Command(arguments, cwd or self.folder, self.env | (env or {}), stdin, self._scratch, self.wrapper)
        self._started.append(command)
        return command

    def bide(self, *arguments, status=0, **options):
        command = self.start(*arguments, **options).wait()
        assert command.status == status, f"exit {command.status}\n{command.out}\n{command.err}"
        return command

    def json(self, *arguments, **options):
        return self.bide(*arguments, "--json", **options).json

    def refusal(self, *arguments, **options):
        """The `code` and `message` of a command that must exit 1."""
        return self.json(*arguments, status=1, **options)["error"]

    def settle(self, ticket=1):
        """Run until idle, and show the ticket."""
        self.bide("run", "--until-idle")
        return self.json("show", ticket)

    def close(self):
        for command in self._started:
            if command.status is None:
                command.kill(signal.SIGCONT).kill(signal.SIGTERM).kill(signal.SIGINT).wait()


def until(condition):
    """Wait for something that another process does, and return it."""
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found


def only(ticket):
    """The one open Attention of a ticket, as JSON."""
    assert len(ticket["attentions"]) == 1, ticket
    return ticket["attentions"][0]
