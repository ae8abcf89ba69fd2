"""Turns the stored facts into the `Ticket` and the `Attention` that people and programs are shown."""

from collections.abc import Sequence

from orchestrator.lifecycle.masking import for_people, mask, mask_spec
from orchestrator.lifecycle.phases import phase
from orchestrator.lifecycle.reply_table import replies_to
from orchestrator.lifecycle.state import TicketState
from schemas.attentions import Attention
from schemas.tickets import Ticket
from schemas.usage import Hold
from schemas.values import copied
from schemas.work import QueueEntry


def view(ticket: TicketState, holds: Sequence[Hold] = (), repeated: bool = False) -> Ticket:
    """`holds` are those in force, so that a queued ticket can say which one keeps it from running."""
    run, counts, secrets = ticket.run, ticket.counts, ticket.secrets
    spec, idle = mask_spec(ticket.spec, secrets), ticket.pending.idle
    return Ticket(
        id=ticket.id,
        key=spec.key,
        title=spec.title,
        body=spec.body,
        data=copied(spec.data),
        attachments=[attachment.name for attachment in ticket.attachments],
        executor=spec.executor,
        repo=spec.repo,
        model=spec.model,
        labels=list(spec.labels),
        priority=spec.priority,
        mode=spec.mode,
        plan=for_people(run.plan, secrets),
        after=list(spec.after),
        on=list(spec.on),
        attempts=list(ticket.relatives.attempts),
        parent=ticket.relatives.parent,
        forked=ticket.relatives.forked,
        phase=phase(ticket),
        state=copied(mask(ticket.state, secrets)),
        result=copied(run.work.result) if run.work else None,
        summary=for_people(run.work.summary, secrets) if run.work else "",
        attentions=[with_replies(for_people(wait.attention, secrets)) for wait in ticket.pending.waits],
        waiting_for=_waiting_for(ticket, holds),
        wakes_on_message=idle is not None and idle.cause in ("waiting", "pull_request"),
        inputs=counts.inputs,
        unread=counts.inputs - counts.inputs_read,
        activity=ticket.activity,
        turns=counts.turns,
        events=counts.events,
        usage=ticket.usage,
        workspace=run.setup.workspace if run.setup else None,
        host=run.host,
        branch=run.worktree.branch if run.worktree else None,
        base=None if run.setup and run.setup.workspace_kind != "worktree" else ticket.base(),
        queue_status=run.landing.status if run.landing else None,
        undoes=ticket.relatives.undoes,
        undone_by=ticket.relatives.undone_by,
        pull_request=run.pull_request,
        created_at=ticket.created_at,
        updated_at=ticket.updated_at,
        repeated=repeated,
        result_for_people=copied(mask(run.work.result, secrets)) if run.work else None,
        reads_messages=ticket.reads_inputs(),
    )


def with_replies(attention: Attention) -> Attention:
    # Before format 0003, only the rule's name said that.
    may_have_run = attention.may_have_run or attention.rule == "guard:cut-off"
    update = {"replies": replies_to(attention), "may_have_run": may_have_run, "form": copied(attention.form)}
    return attention.model_copy(update=update, deep=bool(attention.action or attention.work))


def _waiting_for(ticket: TicketState, holds: Sequence[Hold]) -> str | None:
    """Finish the sentence "It waits for ...", unless the ticket is running, has ended or waits for a person."""
    pending, relatives = ticket.pending, ticket.relatives
    if ticket.outcome or pending.waits:
        return None
    if ticket.run.turn:
        return "its last turn to end" if ticket.run.turn.cancelled else None
    if relatives.awaits:
        return _tickets(relatives.awaits)
    if below := ticket.waits_for_others():
        return f"{_tickets(below)}, below it, to {'succeed' if ticket.run.stage == 'accept' else 'be ready for review'}"
    if pending.starts_at:
        return f"its start, at {pending.starts_at.astimezone():%Y-%m-%d %H:%M:%S}"
    if idle := pending.idle:
        if idle.cause == "reviews":
            return f"a review by {_tickets(relatives.reviewers)}"
        if idle.cause == "target":
            return _in_the_queue(ticket)
        if idle.cause == "pull_request":
            url = ticket.run.pull_request.url if ticket.run.pull_request else None
            return f"{url} to be merged" if url else "its pull request to be opened"
        if idle.cause == "parts":
            return f"{relatives.open_children} of the tickets of its plan"
        if idle.cause == "below":
            return f"{_tickets(list(relatives.below))} to land, since their work conflicts"
        if idle.cause == "limit":
            return "a reply to its tree's limit"
        what = f"{relatives.open_children} of its children" if relatives.open_children else "a message"
        return f"{what}, or {idle.until.astimezone():%Y-%m-%d %H:%M:%S}" if idle.until else what
    if pending.not_before:
        return f"a retry at {pending.not_before.astimezone():%Y-%m-%d %H:%M:%S}"
    for hold in holds:
        if hold.executor in (None, ticket.spec.executor):
            return f"a hold to lift. {hold.describe()}"
    if pending.signal:
        return "a verdict"
    return "a slot for its checks" if ticket.run.stage == "check" else "a slot"


def _in_the_queue(ticket: TicketState) -> str:
    reason = ticket.run.landing.reason if ticket.run.landing else ""
    return for_people(reason, ticket.secrets) or f"its turn in the merge queue for {ticket.base()}"


def queue_entry(ticket: TicketState) -> QueueEntry:
    landing, waits = ticket.run.landing, ticket.pending.waits
    if waits:
        reason = f"a reply to {waits[0].attention.id}"
    elif others := ticket.waits_for_others():
        reason = f"{_tickets(others)} to succeed first"
    elif landing and landing.setback:
        conflicts = ", ".join(landing.setback.conflicts)
        reason = f"its executor to settle {f'the conflicts in {conflicts}' if conflicts else 'its failing checks'}"
    elif landing and landing.status == "settling":
        reason = "its checks, since it has been rebuilt on the ticket below it"
    else:
        reason = _in_the_queue(ticket)
    return QueueEntry(
        ticket=ticket.id,
        title=ticket.shown_title(),
        executor=ticket.spec.executor,
        repo=ticket.spec.repo,
        target=ticket.base(),
        status=landing.status if landing else "queued",
        reason=for_people(reason, ticket.secrets),
        accepted_at=ticket.place_to_land()[1],
    )


def _tickets(numbers: Sequence[int]) -> str:
    noun = "ticket" if len(numbers) == 1 else "tickets"
    return f"{noun} {', '.join(map(str, numbers))}"
