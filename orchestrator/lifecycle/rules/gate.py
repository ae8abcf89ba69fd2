"""The gate, which lets an executor's action through, refuses it, or has it wait for a person."""

from orchestrator.lifecycle.commands import RequestAction
from orchestrator.lifecycle.draft import Draft, signal_of
from orchestrator.lifecycle.rules import verdicts
from orchestrator.lifecycle.state import Grant, TicketState
from schemas.actions import Action, Actions, Gate
from schemas.actors import Actor
from schemas.signals import Signal
from schemas.usage import Usage

_EARLIER_REJECTION = Actor("bide", "an earlier rejection")
_MOST_CONNECTIONS = 50


def action_signal(ticket: TicketState, action: Action) -> Signal:
    """Make the signal to judge for an action. If a person has edited the action, the edit is what is judged."""
    if grant := _grant_for(ticket, action):
        action = grant.action
    return signal_of(
        ticket,
        "action",
        text=action.headline(),
        tool=action.tool,
        args=action.args,
        lines=action.lines(),
        allowed=ticket.gate.similar,
        cause="cut_off" if action.digest() in ticket.gate.cut_off else None,
    )


def _grant_for(ticket: TicketState, action: Action) -> Grant | None:
    """An approval covers the action both as it was asked for and as it was edited."""
    digest = action.digest()
    return next((grant for grant in ticket.gate.grants if digest in (grant.asked, grant.action.digest())), None)


def request(draft: Draft, command: RequestAction) -> Gate | None:
    """Decide on an action. Return None if the facts have changed since its verdict, so that it is judged again."""
    ticket, action, verdict = draft.ticket, command.action, command.verdict
    if action_signal(ticket, action) != command.signal:
        return None
    digest, grant = action.digest(), _grant_for(ticket, action)
    if not grant and digest in ticket.gate.rejected:
        return _refuse(draft, action, ticket.gate.rejected[digest], _EARLIER_REJECTION)
    if ticket.waits_on(action):
        return Gate(outcome="suspend", args=action.args, reason="It already waits for a person.")
    ticket.gate.grants = tuple(other for other in ticket.gate.grants if other is not grant)
    # An approval stands in for a wait, but a rule that refuses or stops still wins.
    if grant and verdict.word not in ("refuse", "stop"):
        return _allow(draft, action, grant.action, grant.by, grant.attention)

    by = verdicts.rule_of(verdict)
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


def _allow(draft: Draft, asked: Action, approved: Action, by: Actor, attention: str | None) -> Gate:
    state, digests = draft.ticket.gate, {asked.digest(), approved.digest()}
    # A connection is part of the action that makes it, and only that action can be cut off.
    if not approved.during:
        state.running = tuple(sorted({*state.running, *digests}))
    elif approved.tool == "fetch" and (attention or by.name == "similar"):
        state.connections = (*state.connections, f"{approved.args['host']}:{approved.args['port']}")[
            -_MOST_CONNECTIONS:
        ]
    state.cut_off = tuple(digest for digest in state.cut_off if digest not in digests)
    draft.use(Usage(actions=1))
    draft.log("allowed", approved.headline(), by, attention, tool=approved.tool, args=approved.args)
    return Gate(outcome="proceed", args=approved.args)


def _refuse(draft: Draft, action: Action, reason: str, by: Actor) -> Gate:
    state, digest = draft.ticket.gate, action.digest()
    state.refusals = {**state.refusals, digest: state.refusals.get(digest, 0) + 1}
    draft.use(Usage(actions=1))
    draft.log("refused", f"{action.headline()} ({reason})", by, tool=action.tool, args=action.args)
    return Gate(outcome="refuse", args=action.args, reason=reason)


def settle_running(ticket: TicketState, actions: Actions) -> None:
    """Record whether the actions that were let through have finished, were cut off, or are still running."""
    state = ticket.gate
    if actions == "cut_off":
        state.cut_off = tuple(sorted({*state.cut_off, *state.running}))
    if actions != "running":
        state.running = ()
