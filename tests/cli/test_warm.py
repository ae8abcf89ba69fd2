"""Commands that a fork of the warm process serves. They are started as a shell would start them."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import uuid

import psutil
import pytest

from executors.interpreter import PACKAGES
from support.agents import require_bubblewrap
from support.project import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks them.")
BIDE = [sys.executable, "-P", "-c", "from orchestrator.ui.cli.client import main; main()"]
# It exits with 1 if the command had to be run cold.
ONLY_WARM = [*BIDE[:3], "import sys; from orchestrator.ui.cli import client; sys.exit(client._run_in_a_fork() is None)"]


class Served:
    def __init__(self, project, code):
        self.project, self.code = project, code
        # The variable gives this test a warm process of its own.
        self.env = {**os.environ, "PYTHONPATH": str(code), "LC_BIDE_TEST": uuid.uuid4().hex}
        self.scheduler = self.start("run", env={"BIDE_SOURCE_HUB": "a secret"}, stdout=subprocess.DEVNULL)
        until(self.is_warm)

    def start(self, *arguments, env=(), program=BIDE, **options):
        usual = {"cwd": self.project.folder, "stdin": subprocess.DEVNULL, "stdout": -1, "stderr": -1, "text": True}
        # A suite that is run in the background inherits "ignore" for Ctrl-C.
        usual["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen([*program, *arguments], env=self.env | dict(env), **usual | options)

    def run(self, *arguments, **options):
        process = self.start(*arguments, **options)
        return *process.communicate(), process.returncode

    def is_warm(self):
        return self.run("ls", program=ONLY_WARM)[2] == 0

    @property
    def warm(self):
        return next(it for it in psutil.Process(self.scheduler.pid).children() if "warm" in it.cmdline()[-1])


@pytest.fixture
def served(project, tmp_path):
    project.flow("async def run(job):\n    await job.receive()\n")
    for package in PACKAGES:
        shutil.copytree(package, tmp_path / "code" / package.name)
    made = Served(project, tmp_path / "code")
    yield made
    made.scheduler.terminate()
    made.scheduler.wait()


def test_it_behaves_as_a_cold_command_does(served, project):
    assert "a secret" not in served.warm.environ().values() and served.warm.cwd() == "/"
    (inside := project / "inside").mkdir()
    body, writing = os.pipe()
    os.write(writing, "正文".encode()), os.close(writing)
    made = served.run("submit", "One", "--json", "--body-file", f"/dev/fd/{body}", pass_fds=[body], cwd=inside)
    assert json.loads(made[0])["body"] == "正文"
    until(lambda: project.json("show", 1)["phase"] == "idle")
    for words in (["queue"], ["log", "1"], ["show", "9"], ["stop"], ["--help"], ["log", "1", "--json"]):
        assert served.run(*words) == served.run(*words, env={"LC_BIDE_TEST": "cold"})
    with open("/dev/full", "w") as full:
        assert served.run("ls", stdout=full) == served.run("ls", stdout=full, env={"LC_BIDE_TEST": "cold"})
    assert "executor of ticket 7" in served.run("stop", "1", env={"BIDE_TICKET": "7"})[1]
    served.run("note", "1", "Seen.", env={"LOGNAME": "somebody"})
    assert project.json("log", 1)[-1]["by"] == "somebody"
    served.run("backup", "copy.db", cwd=inside)
    assert (inside / "copy.db").exists()
    project.write("bide.toml", '[executors.other]\nkind = "shell"\ncommand = ["true"]')
    assert json.loads(served.run("submit", "Two", "--json")[0])["executor"] == "other"


def test_a_signal_ends_it_and_the_schedulers_end_does_not(served, project):
    served.run("submit", "One")
    warm = served.warm
    for number, status in ((signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM), (signal.SIGKILL, -signal.SIGKILL)):
        following = served.start("log", "1", "--follow")
        assert "submitted" in following.stdout.readline() and warm.children()
        following.send_signal(number)
        assert following.wait() == status and until(lambda: not warm.children())
    following = served.start("log", "1", "--follow")
    following.stdout.readline()
    assert served.run("shutdown")[2] == 0 and served.scheduler.wait() == 0
    project.bide("stop", 1)
    assert "cancelled" in following.communicate()[0] and following.returncode == 0
    until(lambda: not warm.is_running() or warm.status() == "zombie")


def test_an_upgrade_is_noticed_at_once_and_an_editor_gets_the_terminal(served, project):
    commands = served.code / "orchestrator/ui/cli/commands/tickets.py"
    commands.write_text(commands.read_text().replace("No open tickets", "Nothing is open"))
    assert "Nothing is open" in served.run("ls")[0]
    until(served.is_warm)
    assert "Nothing is open" in served.run("ls")[0]
    editor = project.write("editor", '#!/bin/sh\n: </dev/tty && echo From the editor > "$1"')
    editor.chmod(0o755)
    outer, inner = pty.openpty()
    with_a_terminal = {"stdin": inner, "preexec_fn": lambda: os.login_tty(os.dup(0))}
    assert served.run("submit", env={"VISUAL": str(editor)}, **with_a_terminal)[2] == 0
    os.close(outer), os.close(inner)
    assert project.json("show", 1)["title"] == "From the editor"


@pytest.mark.suite("sandbox")
@pytest.mark.parametrize("isolation", ["--unshare-net", "--unshare-user"])
def test_no_sandbox_is_served(served, isolation):
    require_bubblewrap()
    connect = (
        "import socket; from orchestrator.ui.cli.client import address\n"
        "it = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)\n"
        "print('refused' if it.connect_ex(address()) or not it.recv(1) else 'greeted')"
    )
    assert served.run(program=[*BIDE[:3], connect])[0] == "greeted\n"
    assert served.run(program=["bwrap", "--dev-bind", "/", "/", isolation, *BIDE[:3], connect])[0] == "refused\n"
