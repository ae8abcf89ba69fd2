"""Tickets that wait in whatever way their data says, and then finish with the inputs that they got."""

from bide import Action, Ask, Blocked, Executor, Ready


class AsTold(Executor):
    async def run(self, turn):
        told = turn.ticket.data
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
