"""What holds for every kind of executor. Each program here deploys once, behind the gate, and says so."""

import json
import sys

import pytest

from support import agents
from support.embedded import settle
from support.model import call, shell

FLOW = """
from pathlib import Path

def deploy(args):
    with Path(LOG).open("a") as log:
        log.write("deployed\\n")

async def run(job):
    if job.ticket.data.get("fail"):
        raise RuntimeError("it broke")
    await job.act("shell", {"command": "deploy"}, deploy)
    return "deployed"
"""
STDIO = """
import json, sys

def send(**line):
    print(json.dumps(line), flush=True)

if json.loads(input())["ticket"]["data"].get("fail"):
    send(type="failed", error="it broke")
    sys.exit()
send(type="action", tool="shell", args={"command": "deploy"})
gate = json.loads(input())
if gate["outcome"] == "proceed":
    open(LOG, "a").write("deployed\\n")
    send(type="ready", summary="deployed")
elif gate["outcome"] == "refuse":
    send(type="blocked", reason=gate["reason"])
"""
SHELL = """
import json, os, sys

if json.loads(os.environ["BIDE_DATA"]).get("fail"):
    sys.exit("it broke")
open(LOG, "a").write("deployed\\n")
print("deployed")
"""
PLUGIN = """
from bide import Action, Blocked, Executor, Failed, Ready

class Outside(Executor):
    greeting: str

    async def run(self, turn):
        if turn.ticket.data.get("fail"):
            return Failed(error="it broke")
        gate = await turn.gate(Action(tool="shell", args={"command": "deploy"}))
        if gate.outcome != "proceed":
            return Blocked(reason=gate.reason) if gate.outcome == "refuse" else None
        await (await turn.start_process(["sh", "-c", f"echo deployed >> {LOG}"])).wait()
        return Ready(summary=self.greeting)
"""
COMMAND = f'command = [{json.dumps(sys.executable)}, "program.py"]'
KINDS = {
    "in-process": (FLOW, None),
    "python": (FLOW, 'kind = "python"\ntarget = "program.py:run"'),
    "stdio": (STDIO, f'kind = "stdio"\n{COMMAND}'),
    "shell": (SHELL, f'kind = "shell"\n{COMMAND}'),
    "outside": (PLUGIN, 'kind = "outside"\ngreeting = "deployed"'),
    "llm": ("", 'kind = "llm"\nmodel = "m"\nbase_url = "URL/v1"'),
    "acp": ("", 'kind = "acp"\nagent = "claude"'),
}


def follow_the_ticket(model, log):
    """A model that does what the programs above do."""

    def step():
        heard = model.heard()
        if "fail: true" in heard:
            return call("report", status="failed", summary="it broke")
        if "not on a Friday" in heard:
            return call("report", status="blocked", summary="not on a Friday")
        return call("report", summary="deployed") if log.read_text() else shell(f"echo deployed >> {log}")

    model.script += [step] * 5


@pytest.fixture(params=KINDS)
async def app(request, project, open_app, monkeypatch, model, tmp_path):
    source, table = KINDS[request.param]
    source = f"LOG = {str(project / 'deploys')!r}\n{source}"
    project.write("program.py", source)
    project.write("deploys", "")
    project.write("policy.toml", '[defaults.ready]\nstrength = "hard"\n[defaults.action]\nstrength = "hard"')
    if table is None:
        exec(source, module := {})
        return await open_app(worker=module["run"])
    if request.param == "outside":
        project.write("site/outside_kind.py", source)
        project.write("site/outside-1.dist-info/METADATA", "Name: outside\nVersion: 1")
        project.write("site/outside-1.dist-info/entry_points.txt", "[bide.executors]\noutside = outside_kind:Outside")
        monkeypatch.syspath_prepend(project / "site")
        monkeypatch.delitem(sys.modules, "outside_kind", raising=False)
    if request.param == "acp":
        for name, value in agents.environment("claude", tmp_path / "home", model.url).items():
            monkeypatch.setenv(name, value)
    follow_the_ticket(model, project / "deploys")
    project.write("bide.toml", f"[executors.worker]\n{table.replace('URL', model.url)}")
    return await open_app()


async def test_an_approved_action_runs_once_and_the_work_is_reviewed(app, project):
    await app.submit("job")
    assert (await settle(app)).attentions[0].action.tool == "shell"
    assert (project / "deploys").read_text() == ""
    await app.approve("1.1")
    ticket = await settle(app)
    assert (ticket.phase, ticket.summary) == ("person/review", "deployed")
    assert (await app.approve("1.2")).phase == "ended/succeeded"
    assert (project / "deploys").read_text() == "deployed\n"


async def test_a_rejected_action_never_runs_and_the_reason_arrives(app, project):
    await app.submit("job")
    await settle(app)
    await app.reject("1.1", note="not on a Friday")
    assert "not on a Friday" in (await settle(app)).attentions[0].prompt
    assert (project / "deploys").read_text() == ""


async def test_a_failure_reaches_a_person_with_its_cause(app, project):
    project.write("policy.toml", '[defaults.action]\nstrength = "none"')
    await app.submit("job", data={"fail": True})
    (attention,) = (await settle(app)).attentions
    assert attention.kind == "failed"
    assert "it broke" in attention.prompt
