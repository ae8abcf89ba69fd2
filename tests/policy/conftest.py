import textwrap

import pytest
import tomlkit

from bide import Action, Ready, Signal
from evaluator.evaluate import Evaluator
from evaluator.policy import load_policy
from support.embedded import script


class Bench:
    """A project with one ticket's own workspace. Shell lines are judged as text, and never run."""

    def __init__(self, project):
        self.project = project
        self.workspace = project / ".bide" / "workspaces" / "1"
        self.workspace.mkdir(parents=True)
        self.use("")

    def use(self, text):
        self.evaluator = Evaluator(self.project, load_policy(textwrap.dedent(text)))

    def rules(self, *rules, **top):
        """Each rule is about actions unless it says otherwise."""
        self.use(tomlkit.dumps({**top, "rule": [{"on": "action"} | rule for rule in rules]}))

    def signal(self, on, **facts):
        return Signal(on=on, **{"workspace": str(self.workspace), "workspace_kind": "directory"} | facts)

    def judge(self, on, **facts):
        return self.evaluator.judge(self.signal(on, **facts)).verdict

    def act(self, tool, args=None, **facts):
        return self.judge("action", tool=tool, args=args or {}, **facts)

    def shell(self, line, **facts):
        return self.act("shell", {"command": line}, **facts)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path.resolve() / "bench")


@pytest.fixture(scope="module")
def shared_bench(tmp_path_factory):
    """For Hypothesis, which runs a test many times on one fixture."""
    return Bench(tmp_path_factory.mktemp("project").resolve())


@pytest.fixture
async def app(project, open_app):
    """A project whose executor, `agent`, puts the action in a ticket's data to the gate, and does nothing else."""

    async def ask(turn):
        gate = await turn.gate(Action(**turn.ticket.data))
        return None if gate.outcome == "suspend" else Ready(summary=gate.outcome)

    project.write("bide.toml", "")
    return await open_app(agent=script(ask))


@pytest.fixture
def ask(app):
    """One ticket for each action, a shell line or (tool, args), run as far as it goes."""

    async def ask(*actions):
        pairs = [("shell", {"command": action}) if isinstance(action, str) else action for action in actions]
        tickets = [await app.submit("Act", executor="agent", data={"tool": t, "args": args}) for t, args in pairs]
        await app.run(until_idle=True)
        return [(await app.show(ticket.id)).attentions[0] for ticket in tickets]

    return ask
