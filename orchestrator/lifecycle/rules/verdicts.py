"""What a verdict does to a ticket, at once or when its time is up. Attentions are opened here and nowhere else."""

from datetime import datetime
from typing import Any

from orchestrator.lifecycle.commands import ApplyVerdict, FireTimers
from orchestrator.lifecycle.draft import Draft, Stale
from orchestrator.lifecycle.phases import needs_verdict
from orchestrator.lifecycle.rules import plans
from orchestrator.lifecycle.rules.passwords import remember_defaults
from orchestrator.lifecycle.rules.work import accept
from orchestrator.lifecycle.state import Grant, Wait
from schemas.actions import Action
from schemas.actors import BIDE, Actor
from schemas.attentions import Attention, Kind
from schemas.forms import forms
from schemas.inputs import Decision, FormAnswer, Refusal
from schemas.signals import On, Signal, Verdict
from schemas.values import JsonObject
from schemas.work import Evidence

_KINDS: dict[On, Kind] = {
    "submit": "approval",
    "action": "approval",
    "question": "question",
    "plan": "plan",
    "ready": "review",
    "blocked": "blocked",
    "failed": "failed",
    "delivery": "delivery",
    "limit": "blocked",
    "pause": "blocked",
}
"""The kind of Attention that each signal opens."""


def apply_verdict(draft: Draft, command: ApplyVerdict) -> None:
    ticket, signal, verdict = draft.ticket, command.signal, command.verdict
    if signal != ticket.pending.signal or not needs_verdict(ticket) or _has_changed_since(draft, command.revision):
        raise Stale
    ticket.pending.signal = None
    record_verdict(draft, signal, verdict)
    if verdict.waits:
        wait_for_a_person(draft, signal, verdict)
    else:
        _carry_out(draft, signal, verdict, None)


def _has_changed_since(draft: Draft, revision: int) -> bool:
    # The draft has already counted the command that is being applied.
    return draft.ticket.revision != revision + 1


def record_verdict(draft: Draft, signal: Signal, verdict: Verdict) -> None:
    """Keep the signal in history beside its verdict, so that another policy can be tried on it later."""
    ticket = draft.ticket
    remember_defaults(ticket, signal.form)
    opens_an_attention = verdict.waits and not ticket.delivery()
    draft.log(
        "judged",
        f"{signal.on}: {verdict.word} ({verdict.rule})",
        attention=f"{ticket.id}.{ticket.counts.attentions + 1}" if opens_an_attention else None,
        signal=signal.model_dump(mode="json", exclude_defaults=True),
        verdict=verdict.model_dump(mode="json", exclude_none=True),
    )
    if verdict.word == "notify":
        draft.log("notified", f"{signal.on}: {signal.text}", rule_of(verdict))


def rule_of(verdict: Verdict) -> Actor:
    return Actor("rule", verdict.rule)


def wait_for_a_person(draft: Draft, signal: Signal, verdict: Verdict, action: Action | None = None) -> None:
    """Open an Attention. Repeated failures to start the executor share one."""
    ticket, run = draft.ticket, draft.ticket.run
    prompt = signal.text
    if not prompt and signal.on == "ready":
        prompt = "The work is ready."
    terms = {"prompt": prompt, **_terms(draft, verdict)}
    delivery = ticket.delivery()
    if signal.on == "delivery" and delivery:
        draft.revise(Wait(attention=delivery.attention, signal=signal), **terms)
        return
    ticket.counts.attentions += 1
    has_changes = signal.on == "ready" and ticket.changes() is not None
    attention = Attention(
        id=f"{ticket.id}.{ticket.counts.attentions}",
        ticket=ticket.id,
        title=ticket.spec.title,
        kind=_KINDS[signal.on],
        on=signal.on,
        form=signal.form,
        action=action,
        similar=verdict.similar,
        may_have_run=signal.cause == "cut_off",
        work=run.work if signal.on == "ready" else None,
        plan=run.proposal.plan if signal.on == "plan" and run.proposal else None,
        attempts=ticket.relatives.attempts if signal.on in ("plan", "ready") else (),
        target=ticket.target() if has_changes else None,
        evidence=Evidence.of(run.work, ticket.relatives.conflicts_with) if signal.on == "ready" and run.work else None,
        snapshot=run.worktree.snapshot if run.worktree else None,
        opened_at=draft.now,
        until=signal.until,
        **terms,
    )
    ticket.pending.waits += (Wait(attention=attention, signal=signal),)
    draft.change.opened.append(attention)
    draft.log("asked", prompt, attention=attention.id, kind=attention.kind)


def _terms(draft: Draft, verdict: Verdict) -> dict[str, Any]:
    """Return the fields of an Attention that come from its verdict."""
    return {
        "strength": verdict.strength,
        "rule": verdict.rule,
        "reason": verdict.reason,
        "deadline": draft.now + verdict.timeout if verdict.timeout is not None else None,
        "on_timeout": verdict.on_timeout,
        "sampled": verdict.sampled,
    }


def _carry_out(draft: Draft, signal: Signal, verdict: Verdict, attention: Attention | None) -> None:
    """Act on a verdict that needs no person. `attention` is the one whose time ran out, if there was one."""
    by = rule_of(verdict)
    if verdict.word == "stop":
        draft.end("failed" if signal.on == "failed" else "cancelled", by, verdict.reason or signal.text)
    elif verdict.word == "refuse" or verdict.on_timeout == "refuse":
        refuse(draft, signal, attention, by, verdict.reason or f"Refused by {by}.")
    else:
        if verdict.delay:
            draft.ticket.pending.not_before = draft.now + verdict.delay
        proceed(draft, signal, attention, by)
        if signal.on == "ready" and draft.ticket.run.accepted_by == by and verdict.accepting:
            draft.ticket.run.accepting_rules = verdict.accepting
            draft.log("noted", f"Accepted by {', '.join(verdict.accepting)}.", by, None, accepting=verdict.accepting)


def proceed(draft: Draft, signal: Signal, attention: Attention | None, by: Actor) -> None:
    """Let a signal through. For the kinds that are not named here, the ticket is simply free to start a turn."""
    match signal.on:
        case "submit":
            draft.ticket.pending.admitted = True
        case "action" if attention and attention.action:
            grant(draft, attention, attention.action, by, None)
        case "question":
            give_answer(draft, signal.form, attention.id if attention else "", forms.fill(signal.form, {}))
        case "plan":
            plans.approve(draft, attention.id if attention else "")
        case "ready":
            accept(draft, by)
        case "delivery":
            draft.ticket.pending.redeliver = True


def cannot_go_on_if_refused(signal: Signal) -> bool:
    return signal.on == "submit" or signal.cause == "password"


def refuse(draft: Draft, signal: Signal, attention: Attention | None, by: Actor, reason: str) -> None:
    if cannot_go_on_if_refused(signal):
        draft.end("cancelled", by, reason)
    elif attention and attention.action:
        remember_rejection(draft, attention.action, reason)
        give_decision(draft, Decision(attention=attention.id, approved=False, note=reason, action=attention.action))
    else:
        draft.give(Refusal(reason=reason))
        # The reason has the output of the checks, which history has already.
        failing = [check.name for check in signal.checks if not check.passed] if by.name == "checks" else []
        draft.log("refused", f"It goes back to the executor, for: {', '.join(failing)}" if failing else reason, by)


def remember_rejection(draft: Draft, action: Action, reason: str) -> None:
    """If the executor asks for the same action again, it is refused without another card."""
    draft.ticket.gate.rejected = {**draft.ticket.gate.rejected, action.digest(): reason}


def grant(draft: Draft, attention: Attention, approved: Action, by: Actor, note: str | None) -> None:
    """Let the Attention's action pass the gate once, with the arguments that were approved."""
    assert attention.action is not None
    draft.ticket.gate.grants += (
        Grant(asked=attention.action.digest(), action=approved, by=by, attention=attention.id),
    )
    give_decision(draft, Decision(attention=attention.id, approved=True, note=note, action=approved))


def give_decision(draft: Draft, decision: Decision) -> None:
    """Give the executor a decision, unless it is about a connection that a check made."""
    if draft.ticket.run.stage == "work" or not (decision.action and decision.action.during):
        draft.give(decision)


def give_answer(draft: Draft, form: JsonObject | None, attention: str, values: JsonObject) -> None:
    """Give the executor an answer, and merge all but its passwords into the ticket's state."""
    hidden = forms.secret_names(form)
    draft.set_state(draft.ticket.state | {name: value for name, value in values.items() if name not in hidden})
    draft.give(FormAnswer(attention=attention, values=values))


# Deadlines


def fire_timers(draft: Draft, command: FireTimers) -> None:
    pending = draft.ticket.pending
    if _has_changed_since(draft, command.revision):
        raise Stale
    if pending.not_before and pending.not_before <= draft.now:
        pending.not_before = None
    if pending.starts_at and pending.starts_at <= draft.now:
        pending.starts_at = None
        draft.log("woken", "its time came")
    if pending.idle and pending.idle.until and pending.idle.until <= draft.now:
        pending.idle = None
        draft.log("woken", "its time came")
    for question in pending.waits:
        until, deadline = question.attention.until, question.attention.deadline
        if until and until <= draft.now and (deadline is None or until < deadline):
            draft.close(question, "withdrawn", draft.executor, "it stopped waiting for an answer")
    for number, current in command.verdicts.items():
        wait = draft.ticket.wait(number)
        if wait is None:
            continue
        # An Attention keeps the terms that it opened with, unless it was to proceed and the policy now says no.
        own = _own_verdict(wait.attention).model_copy(update={"accepting": current.accepting})
        _time_out(draft, wait, current if own.lets_through and not current.lets_through else own)


def is_overdue(attention: Attention, now: datetime) -> bool:
    """Say whether it is too late to reply. One that would proceed anyway takes a reply until its timer has fired."""
    return attention.deadline is not None and attention.deadline <= now and attention.on_timeout != "proceed"


def expire_overdue(draft: Draft) -> None:
    """Close overdue Attentions that no scheduler has closed yet, so that a message or a pause cannot revive them."""
    for wait in draft.ticket.pending.waits:
        if is_overdue(wait.attention, draft.now) and not draft.ticket.outcome:
            _time_out(draft, wait, _own_verdict(wait.attention))


def _own_verdict(attention: Attention) -> Verdict:
    return Verdict(strength="soft", rule=attention.rule, reason=attention.reason, on_timeout=attention.on_timeout)


def _time_out(draft: Draft, wait: Wait, verdict: Verdict) -> None:
    attention, by = wait.attention, rule_of(verdict)
    if verdict.word == "hard":
        draft.revise(wait, **_terms(draft, verdict))
        draft.log("paused", "its time is up, but the policy now needs a person", by, attention.id)
    elif verdict.on_timeout == "expire":
        draft.close(wait, "expired", BIDE, "nobody replied in time")
        draft.raise_signal("blocked", f"{attention.id} expired unanswered: {attention.prompt}", cause="expiry")
    else:
        if attention.kind == "delivery" and verdict.lets_through:
            draft.revise(wait, deadline=None)
        else:
            draft.close(wait, "approved" if verdict.lets_through else "rejected", by, "nobody replied in time")
        _carry_out(draft, wait.signal, verdict, attention)
