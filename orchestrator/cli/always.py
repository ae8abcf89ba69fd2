"""`approve --always`."""

from orchestrator.api.policies import Policies
from orchestrator.cli.session import Session
from schemas.tickets import Ticket


async def approve_always(cli: Session, attention: str, note: str | None) -> Ticket:
    policies = Policies(cli.app.project)
    always = await policies.always(attention)
    ticket = await cli.app.approve(attention, note=note)
    policies.adopt(always)
    tell = cli.warn if cli.json else cli.say
    tell(f"Added to policy.toml:\n\n{always.toml}" if always.toml else "The policy already lets this through.")
    if always.covers:
        tell(f"It would also cover {', '.join(always.covers)}, which stay open until you reply to them.")
    return ticket
