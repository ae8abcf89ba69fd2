"""Actions at the gate: approvals are spent here, and what was cut off is remembered."""

from orchestrator.lifecycle import verdicts
from orchestrator.lifecycle.commands import Request
from orchestrator.lifecycle.draft import Draft, signal_of
from orchestrator.lifecycle.record import Grant, Record
from schemas.actions import Action, Actions, Gate
from schemas.signals import Signal
from schemas.usage import Usage


def action_signal(ticket: Record, action: Action) -> Signal:
    """Where a person has edited the action, it is the edit that the policy sees."""
    if grant := _grant(ticket, action):
        action = grant.action
    return signal_of(
        ticket,
        "action",
        text=action.headline(),
        tool=action.tool,
        args=action.args,
        lines=action.lines(),
        allowed=ticket.similar,
        cause="cut_off" if action.digest() in ticket.cut_off else None,
    )


def _grant(ticket: Record, action: Action) -> Grant | None:
    digest = action.digest()
    return next((grant for grant in ticket.grants if digest in (grant.asked, grant.action.digest())), None)


def request(draft: Draft, command: Request) -> Gate | None:
    """None means that the facts have moved since the verdict, so the signal must be judged again."""
    ticket, action, verdict = draft.ticket, command.action, command.verdict
    if action_signal(ticket, action) != command.signal:
        return None
    digest, grant = action.digest(), _grant(ticket, action)
    if not grant and digest in ticket.rejected:
        return _refuse(draft, action, ticket.rejected[digest], "an earlier rejection")
    if ticket.waits_on(action):
        return Gate(outcome="suspend", args=action.args, reason="It already waits for a person.")
    ticket.grants = tuple(other for other in ticket.grants if other is not grant)
    if grant and verdict.word not in ("refuse", "stop"):
        return _allow(draft, action, grant.action, grant.by, grant.attention)

    by = verdicts.by_rule(verdict)
    verdicts.record_verdict(draft, command.signal, verdict)
    if verdict.waits:
        verdicts.wait_for_a_person(draft, command.signal, verdict, action)
        return Gate(outcome="suspend", args=action.args, reason=verdict.reason)
    if verdict.word in ("none", "notify"):
        return _allow(draft, action, action, by, None)
    refusal = _refuse(draft, action, verdict.reason or f"Refused by {by}.", by)
    if verdict.word == "stop":
        draft.end("cancelled", by, verdict.reason)
    return refusal


def _allow(draft: Draft, asked: Action, action: Action, by: str, attention: str | None) -> Gate:
    ticket = draft.ticket
    digests = {asked.digest(), action.digest()}
    # A connection is part of the action that makes it, and only that one can be cut off.
    if not action.during:
        ticket.running = tuple(sorted({*ticket.running, *digests}))
    ticket.cut_off = tuple(digest for digest in ticket.cut_off if digest not in digests)
    draft.use(Usage(actions=1))
    draft.log("allowed", action.headline(), by, attention, tool=action.tool, args=action.args)
    return Gate(outcome="proceed", args=action.args)


def _refuse(draft: Draft, action: Action, reason: str, by: str) -> Gate:
    refusals, digest = draft.ticket.refusals, action.digest()
    draft.ticket.refusals = {**refusals, digest: refusals.get(digest, 0) + 1}
    draft.use(Usage(actions=1))
    draft.log("refused", f"{action.headline()} ({reason})", by, tool=action.tool, args=action.args)
    return Gate(outcome="refuse", args=action.args, reason=reason)


def settle(ticket: Record, actions: Actions) -> None:
    """Say how the actions that got `proceed` have ended."""
    if actions == "cut_off":
        ticket.cut_off = tuple(sorted({*ticket.cut_off, *ticket.running}))
    if actions != "running":
        ticket.running = ()
