"""Tickets that wait in whatever way their data says, and then finish with the inputs that they got."""

from pathlib import Path

from bide import Action, Ask, Blocked, Executor, Planned, Ready
from support.embedded import settle
from support.repository import commit


class AsTold(Executor):
    async def run(self, turn):
        told = turn.ticket.data
        for line in told.get("says", ()):
            turn.transcribe("text", line)
        if "plan" in told:
            return Planned(**told["plan"])
        if "run" in told:
            gate = await turn.gate(Action(tool="shell", args={"command": told["run"]}, diff=told.get("diff")))
            return None if gate.outcome == "suspend" else Ready(summary=gate.outcome, result=gate.args)
        if turn.inputs or not told:
            return Ready(summary="Done.", result=[item.model_dump() for item in turn.inputs])
        return Ask(prompt=told["ask"], form=told.get("form")) if "ask" in told else Blocked(reason=told["blocked"])


async def waiting(app, *told, title="A ticket"):
    """One at a time, so that their ages are in that order."""
    for data in told:
        await app.submit(title, data=data, executor="agent", by="test")
        await app.run(until_idle=True)


def form_of(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


async def under_review(project, app):
    """Submit a ticket that changes a file in a worktree, and return the file once its review is open."""
    commit(project, {"a.txt": "a\n"})
    table = 'kind = "shell"\ncommand = ["sh", "-c", "echo new > a.txt"]\nworkspace = "worktree"\non_accept = "merge"'
    project.write("bide.toml", f"[executors.tree]\n{table}")
    project.write("policy.toml", '[defaults.ready]\nstrength = "hard"')
    await app.submit("Change a", executor="tree")
    return Path((await settle(app)).workspace, "a.txt")
