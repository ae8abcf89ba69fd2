import textwrap

import pytest

from support.agents import require_a_sandbox
from support.repository import commit
from support.users import become_an_ordinary_user, is_root


class Box:
    """A repository in a scratch home folder's care, with one sandboxed executor that runs a shell script."""

    def __init__(self, project, scratch):
        self.project, self.scratch = project, scratch
        self.home = scratch / "home"
        self.as_an_ordinary_user = False
        self.home.mkdir()
        project.env |= {"HOME": str(self.home), "XDG_STATE_HOME": ""}
        commit(project, {"a.txt": "a\n", ".gitignore": ".env\n*.log\n.venv/\n"})

    @property
    def workspace(self):
        return self.project.work / "workspaces/1"

    def at_home(self, name, text, mode=0o644):
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def configure(self, script, table="", sandbox="true", workspace="worktree"):
        """The script is kept outside the project, so that the checkout stays hidden."""
        (self.scratch / "script.sh").write_text(textwrap.dedent(script))
        executor = f'kind = "shell"\ncommand = ["sh", "{self.scratch}/script.sh"]\nworkspace = "{workspace}"'
        self.project.write("bide.toml", f"[executors.job]\n{executor}\nsandbox = {sandbox}\n{textwrap.dedent(table)}")

    def submit(self, script, table="", **settings):
        self.configure(script, table, **settings)
        if self.as_an_ordinary_user:
            become_an_ordinary_user(self.project, self.scratch)
        return self.project.json("submit", "job", "--executor", "job")["id"]

    def run(self, script, table="", **settings):
        return self.project.settle(self.submit(script, table, **settings))

    def output(self, script, table="", **settings):
        ticket = self.run(f"{textwrap.dedent(script)}\ntrue", table, **settings)
        assert ticket["phase"] == "ended/succeeded", self.log(ticket["id"])
        return ticket["result"]["output"]

    def allowed(self, attempts, table="", **settings):
        """The names of those shell lines that succeed in the sandbox."""
        lines = [f"( {line} ) >/dev/null 2>&1 && echo {name}" for name, line in attempts.items()]
        return self.output("\n".join(lines), table, **settings).split()

    def log(self, ticket=1):
        return "\n".join(event["text"] for event in self.project.json("log", ticket))


@pytest.fixture
def box(project, tmp_path):
    require_a_sandbox()
    return Box(project, tmp_path.resolve())


@pytest.fixture(params=["root", "an ordinary user"] if is_root() else ["an ordinary user"])
def either_user(request, box):
    """Runs the test as each, where the suite is able to."""
    box.as_an_ordinary_user = is_root() and request.param != "root"
