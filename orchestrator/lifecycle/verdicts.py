"""What a verdict does to a ticket. Attentions are opened here and nowhere else."""

from typing import Any

from orchestrator.lifecycle.commands import Judge, Tick
from orchestrator.lifecycle.draft import BIDE, Draft, Stale
from orchestrator.lifecycle.masking import mask
from orchestrator.lifecycle.phases import needs_verdict
from orchestrator.lifecycle.record import Grant, Wait
from orchestrator.lifecycle.work import accept
from schemas import forms
from schemas.actions import Action
from schemas.attentions import Attention, Kind
from schemas.inputs import Answer, Decision, Refusal
from schemas.signals import On, Signal, Verdict
from schemas.values import JsonObject
from schemas.work import Work

_KINDS: dict[On, Kind] = {
    "submit": "approval",
    "action": "approval",
    "question": "question",
    "ready": "review",
    "blocked": "blocked",
    "failed": "failed",
    "delivery": "delivery",
    "limit": "blocked",
    "pause": "blocked",
}


def judge(draft: Draft, command: Judge) -> None:
    ticket = draft.ticket
    signal, verdict = command.signal, command.verdict
    if signal != ticket.signal or not needs_verdict(ticket) or ticket.revision != command.revision + 1:
        raise Stale
    ticket.signal = None
    record_verdict(draft, signal, verdict)
    if verdict.waits:
        wait_for_a_person(draft, signal, verdict)
    else:
        _carry_out(draft, signal, verdict, None)


def record_verdict(draft: Draft, signal: Signal, verdict: Verdict) -> None:
    """History keeps each signal beside its verdict, so that another policy can be tried on it."""
    ticket = draft.ticket
    draft.log(
        "judged",
        f"{signal.on}: {verdict.word} ({verdict.rule})",
        attention=f"{ticket.id}.{ticket.attentions + 1}" if verdict.waits and not ticket.delivery() else None,
        signal=signal.model_dump(mode="json", exclude_defaults=True),
        verdict=verdict.model_dump(mode="json", exclude_none=True),
    )
    if verdict.word == "notify":
        draft.log("notified", f"{signal.on}: {signal.text}", by_rule(verdict))


def by_rule(verdict: Verdict) -> str:
    return f"rule {verdict.rule}"


def wait_for_a_person(draft: Draft, signal: Signal, verdict: Verdict, action: Action | None = None) -> None:
    ticket = draft.ticket
    prompt = signal.text or "The work is ready." * (signal.on == "ready")
    terms = {"prompt": mask(prompt, ticket.secrets), **_terms(draft, verdict)}
    if signal.on == "delivery" and (wait := ticket.delivery()):
        draft.revise(Wait(attention=wait.attention, signal=signal), **terms)
        return
    ticket.attentions += 1
    work = ticket.work if signal.on == "ready" else None
    attention = Attention(
        id=f"{ticket.id}.{ticket.attentions}",
        ticket=ticket.id,
        title=ticket.spec.title,
        kind=_KINDS[signal.on],
        on=signal.on,
        form=signal.form,
        action=action,
        similar=verdict.similar,
        work=Work.model_validate(mask(work.model_dump(), ticket.secrets)) if work else None,
        snapshot=ticket.tree.snapshot if ticket.tree else None,
        opened_at=draft.now,
        **terms,
    )
    ticket.waits += (Wait(attention=attention, signal=signal),)
    draft.change.opened.append(attention)
    draft.log("asked", prompt, attention=attention.id, kind=attention.kind)


def _terms(draft: Draft, verdict: Verdict) -> dict[str, Any]:
    return {
        "strength": verdict.strength,
        "rule": verdict.rule,
        "reason": verdict.reason,
        "deadline": draft.now + verdict.timeout if verdict.timeout is not None else None,
        "on_timeout": verdict.on_timeout,
    }


def _carry_out(draft: Draft, signal: Signal, verdict: Verdict, attention: Attention | None) -> None:
    by = by_rule(verdict)
    if verdict.word == "stop":
        draft.end("failed" if signal.on == "failed" else "cancelled", by, verdict.reason or signal.text)
    elif verdict.word == "refuse" or verdict.on_timeout == "refuse":
        refuse(draft, signal, attention, by, verdict.reason or f"Refused by {by}.")
    else:
        if verdict.delay:
            draft.ticket.not_before = draft.now + verdict.delay
        proceed(draft, signal, attention, by)


def proceed(draft: Draft, signal: Signal, attention: Attention | None, by: str) -> None:
    """For the signals not named here, to proceed is just to be free to start another turn."""
    ticket = draft.ticket
    match signal.on:
        case "submit":
            ticket.admitted = True
        case "action" if attention and attention.action:
            grant(draft, attention, attention.action, by, None)
        case "question":
            answer(draft, signal.form, attention.id if attention else "", forms.fill(signal.form, {}))
        case "ready":
            accept(draft, by)
        case "delivery":
            ticket.redeliver = True


def refuse(draft: Draft, signal: Signal, attention: Attention | None, by: str, reason: str) -> None:
    if signal.on == "submit":
        draft.end("cancelled", by, reason)
    elif attention and attention.action:
        draft.ticket.rejected = {**draft.ticket.rejected, attention.action.digest(): reason}
        tell(draft, Decision(attention=attention.id, approved=False, note=reason, action=attention.action))
    else:
        draft.give(Refusal(reason=reason))
        draft.log("refused", reason, by)


def grant(draft: Draft, attention: Attention, approved: Action, by: str, note: str | None) -> None:
    assert attention.action is not None
    draft.ticket.grants += (Grant(asked=attention.action.digest(), action=approved, by=by, attention=attention.id),)
    tell(draft, Decision(attention=attention.id, approved=True, note=note, action=approved))


def tell(draft: Draft, decision: Decision) -> None:
    """Give the executor a decision, unless it is about a connection that a check made."""
    if draft.ticket.stage == "work" or not (decision.action and decision.action.during):
        draft.give(decision)


def answer(draft: Draft, form: JsonObject | None, attention: str, values: JsonObject) -> None:
    hidden = forms.secret_names(form)
    draft.set_state(draft.ticket.state | {name: v for name, v in values.items() if name not in hidden})
    draft.give(Answer(attention=attention, values=values))


def tick(draft: Draft, command: Tick) -> None:
    ticket = draft.ticket
    if ticket.revision != command.revision + 1:
        raise Stale
    if ticket.not_before and ticket.not_before <= draft.now:
        ticket.not_before = None
    if ticket.idle and ticket.idle.until and ticket.idle.until <= draft.now:
        ticket.idle = None
        draft.log("woken", "its time came")
    for number, verdict in command.verdicts.items():
        if wait := ticket.wait(number):
            _time_out(draft, wait, verdict)


def _time_out(draft: Draft, wait: Wait, today: Verdict) -> None:
    """The Attention's own terms apply, unless it was to proceed and today's policy is stricter."""
    attention = wait.attention
    verdict = Verdict(strength="soft", rule=attention.rule, reason=attention.reason, on_timeout=attention.on_timeout)
    if verdict.lets_through and not today.lets_through:
        verdict = today
    by = by_rule(verdict)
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
