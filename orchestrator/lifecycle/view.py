"""A ticket as people and programs see it."""

from collections.abc import Sequence

from orchestrator.lifecycle.masking import mask
from orchestrator.lifecycle.phases import phase
from orchestrator.lifecycle.record import Record
from schemas.actions import Action, Similar
from schemas.attentions import Attention
from schemas.tickets import Ticket
from schemas.usage import Hold


def view(ticket: Record, holds: Sequence[Hold] = ()) -> Ticket:
    spec, work, secrets = ticket.spec, ticket.work, ticket.secrets
    return Ticket(
        id=ticket.id,
        key=spec.key,
        title=spec.title,
        body=spec.body,
        data=spec.data,
        executor=spec.executor,
        labels=list(spec.labels),
        priority=spec.priority,
        after=list(spec.after),
        parent=ticket.parent,
        forked=ticket.forked,
        phase=phase(ticket),
        state=mask(ticket.state, secrets),
        result=mask(work.result, secrets) if work else None,
        summary=mask(work.summary, secrets) if work else "",
        attentions=[masked(wait.attention, secrets) for wait in ticket.waits],
        waiting_for=_waiting_for(ticket, holds),
        inputs=ticket.inputs,
        unread=ticket.inputs - ticket.inputs_read,
        activity=ticket.activity,
        turns=ticket.turns,
        usage=ticket.usage,
        workspace=ticket.setup.workspace if ticket.setup else None,
        host=ticket.host,
        branch=ticket.tree.branch if ticket.tree else None,
        created_at=ticket.created_at,
        updated_at=ticket.updated_at,
    )


def masked(attention: Attention, secrets: tuple[str, ...]) -> Attention:
    if not secrets or attention.action is None:
        return attention
    action = Action(**mask(attention.action.model_dump(), secrets))
    similar = tuple(Similar(**mask(offered.model_dump(), secrets)) for offered in attention.similar)
    return attention.model_copy(update={"action": action, "similar": similar})


def _waiting_for(ticket: Record, holds: Sequence[Hold]) -> str | None:
    if ticket.outcome or ticket.waits:
        return None
    if ticket.turn:
        return "its last turn to end" if ticket.turn.cancelled else None
    if ticket.awaits:
        return _tickets(ticket.awaits)
    if idle := ticket.idle:
        if idle.cause != "waiting":
            return f"a review by {_tickets(ticket.reviewers)}" if ticket.reviewers else "a reply to its tree's limit"
        what = f"{ticket.open_children} of its children" if ticket.open_children else "a message"
        return f"{what}, or {idle.until.astimezone():%Y-%m-%d %H:%M:%S}" if idle.until else what
    if ticket.not_before:
        return f"a retry at {ticket.not_before.astimezone():%H:%M:%S}"
    if hold := next((hold for hold in holds if hold.executor in (None, ticket.spec.executor)), None):
        return f"a hold to lift. {hold.describe()}"
    return "a verdict" if ticket.signal else "a slot"


def _tickets(numbers: Sequence[int]) -> str:
    return f"ticket{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
