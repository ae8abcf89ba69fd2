"""Working on the policy: checking it, explaining a verdict, replaying history against it, and proposing rules."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio

from evaluator.evaluate import Judgement
from evaluator.learning.acceptance import Acceptance, Decided, suggest_acceptance
from evaluator.learning.narrow import as_toml, narrow_rules
from evaluator.learning.replay import Recorded, Replay
from evaluator.learning.suggest import Suggestion, Suggestions
from evaluator.policy import FILE, Policy, load_policy
from evaluator.rules import Example, Sample
from orchestrator.config.loading import abilities_of
from orchestrator.files import read_text, replace_text
from orchestrator.lifecycle.draft import signal_of
from orchestrator.lifecycle.masking import for_people
from orchestrator.policy.reloader import LoadedPolicy, read_policy
from orchestrator.project import Project
from orchestrator.service.attentions import find_attention, why_not_open
from orchestrator.service.feed import Feed
from orchestrator.service.replies import Receipt, Replies
from orchestrator.workspace.location import Location
from schemas.actors import Actor, Sender
from schemas.errors import BideError, suggest
from schemas.events import Event, EventFilter
from schemas.forms.forms import MASK
from schemas.signals import Signal, Verdict
from schemas.tickets import TicketFilter
from schemas.values import JsonObject, parse


@dataclass(frozen=True)
class Always:
    """The rules that would let one action through from now on."""

    toml: str
    """This is empty if the policy allows the action already."""
    covers: list[str]
    """The other open Attentions that these rules would have let through."""


class Policies:
    """Where a method takes a `file`, it uses that policy in place of the project's own."""

    def __init__(self, project: Project, replies: Replies) -> None:
        self._project, self._reads, self._replies = project, project.store.reads, replies

    async def evaluate(self, signal: Signal | JsonObject) -> Verdict:
        """Judge a signal with the policy in force, changing nothing."""
        if not isinstance(signal, Signal):
            signal = await self._with_its_setting(parse(Sample, signal, "The signal").signal())
        return await self._project.judge(_with_abilities(signal))

    async def check(self, file: Path | None) -> tuple[Policy, list[tuple[Example, Verdict]]]:
        """Return the policy as it is written now, and the verdict on each of its examples."""
        text, name = self._read(file)
        async with self._load(text, name) as loaded:
            if loaded.policy.python:
                await loaded.python.ask(Signal(on="submit"))
                if loaded.python.load_errors:
                    raise BideError("invalid_config", f"{name}: python: {loaded.python.load_errors[0]}")
            results = []
            for example in loaded.policy.examples:
                judgement = await loaded.explain(await self._with_its_setting(example.signal()))
                results.append((example, judgement.verdict))
            return loaded.policy, results

    async def explain(self, signal: Signal, file: Path | None) -> Judgement:
        async with self._load(*self._read(file)) as loaded:
            return await loaded.explain(await self._with_its_setting(signal), await self.suspended())

    async def replay(self, file: Path, progress: Callable[[int, int], object]) -> Replay:
        """Judge every signal in history again. `progress` is given how many are done, and how many there are."""
        replay, total = Replay(), await self._reads.count_events("judged")
        async with self._load(*self._read(file)) as loaded:
            async for _, recorded in self._history():
                replay.add(recorded, (await loaded.explain(recorded.signal)).verdict)
                progress(replay.signals, total)
        return replay

    async def suggest(self, at_least: int) -> list[Suggestion | Acceptance]:
        """Return rules for what people have approved that often and never rejected, the most useful first."""
        suggestions, decided, doubts = Suggestions(), list[Decided](), await self._last_doubts()
        async with self._load(*self._read(None)) as loaded:
            async for event, recorded in self._history():
                signal, attention = _without_allowances(recorded.signal), recorded.attention
                # History does not have the passwords that an action had, so no rule can be made from that one.
                can_be_a_rule = signal.on == "action" and MASK not in signal.model_dump_json()
                if signal.on == "action" and recorded.was_rejected:
                    suggestions.add_rejection(signal, await loaded.explain(signal))
                elif can_be_a_rule and attention and recorded.was_approved:
                    suggestions.add_approval(attention.id, signal, await loaded.explain(signal))
                elif signal.on == "ready" and not signal.as_approved and signal.cause != "check":
                    was_doubted = doubts.get(event.ticket, 0) > event.number
                    # A review that was only withdrawn, as it is to run the checks again, has not been decided.
                    was_decided = recorded.was_approved or recorded.was_rejected
                    if was_decided or was_doubted:
                        review = attention.id if attention and attention.closed_by_kind == "person" else None
                        was_good = recorded.was_approved and not was_doubted
                        decided.append(Decided(review, signal, await loaded.explain(signal), was_good))
        accepting = await anyio.to_thread.run_sync(suggest_acceptance, decided, at_least)
        return sorted([*suggestions.best(at_least), *accepting], key=lambda found: -found.approvals)

    async def _last_doubts(self) -> dict[int, int]:
        """Return the number of the last event in which each ticket was undone, cancelled, retried or written to."""
        doubts = dict[int, int]()
        async for batch in Feed(self._project).read(0, EventFilter(types=("noted", "said", "ended", "retried"))):
            doubts |= {event.ticket: event.number for event in batch.events if _casts_doubt(event)}
        return doubts

    async def suspended(self) -> dict[str, str]:
        """Return the rules that accept no work until a person trusts them again, each with the reason."""
        return await self._project.store.holds.suspended_rules()

    async def trust(self, by: Actor, rule: str) -> None:
        by.require_person()
        if rule not in (suspended := await self.suspended()):
            advice = suggest(rule, suspended) if suspended else "Nor is any other."
            raise BideError("not_found", f"The rule {rule!r} is not suspended. {advice}")
        await self._project.store.holds.trust(rule)

    async def approve_always(self, sender: Sender, attention: str, note: str | None) -> tuple[Receipt, Always | None]:
        """Approve an action, and add the narrowest rules for it. There are none if the sender's key had been used."""
        is_open = (await find_attention(self._project.store, attention)).status == "pending"
        always = await self.propose_always(sender.actor, attention) if is_open else None
        receipt = await self._replies.approve(sender, attention, note)
        if always:
            self.adopt(always)
        return receipt, always

    async def propose_always(self, by: Actor, written: str) -> Always:
        """Return the narrowest rules for an open approval, without writing them."""
        attention = await find_attention(self._project.store, written)
        if attention.action is None:
            raise BideError("invalid_input", f"{attention.id} is not about an action, so no rule can allow it always.")
        state = await self._reads.ticket(attention.ticket)
        wait = state.wait(attention.number)
        if wait and for_people(json.dumps(wait.signal.args), state.secrets) != json.dumps(wait.signal.args):
            raise BideError(
                "invalid_input",
                f"The action of {attention.id} has a password in it, and a rule for it would put that in {FILE}. "
                "Approve it once, or write a rule with * in the password's place.",
            )
        signals = {
            wait.attention.id: _without_allowances(wait.signal)
            for ticket in await self._reads.tickets(TicketFilter(phase="person/answer"))
            for wait in ticket.pending.waits
            if wait.attention.action
        }
        if attention.id not in signals:
            raise await why_not_open(self._project.store, attention.ticket, attention.number)
        signal, (text, _) = signals.pop(attention.id), self._read(None)
        async with self._load(text) as loaded:
            toml = as_toml(narrow_rules(signal, await loaded.explain(signal)), f"Approved always by {by}.")
        async with self._load(f"{text}\n{toml}") as loaded:
            covers = [id for id, other in signals.items() if (await loaded.explain(other)).verdict.lets_through]
        return Always(toml, covers)

    def adopt(self, always: Always) -> None:
        """Add the rules at the end of `policy.toml`, so that every byte that the person wrote stays as it is."""
        if not always.toml:
            return
        path = self._project.folder / FILE
        text = path.read_bytes().decode() if path.exists() else ""
        addition = always.toml
        if text:
            addition = f"\n{addition}" if text.endswith("\n") else f"\n\n{addition}"
        if "\r\n" in text:
            addition = addition.replace("\n", "\r\n")
        replace_text(path, text + addition)

    def _read(self, file: Path | None) -> tuple[str, str]:
        """Return the text of a policy, and the name of its file."""
        if file:
            return read_text(file, "invalid_config"), file.name
        return read_policy(self._project.folder), FILE

    @asynccontextmanager
    async def _load(self, text: str, name: str = FILE) -> AsyncIterator[LoadedPolicy]:
        loaded = LoadedPolicy(self._project.folders, load_policy(text, name))
        try:
            yield loaded
        finally:
            await loaded.python.close()

    async def _history(self) -> AsyncIterator[tuple[Event, Recorded]]:
        async for event, attention in self._reads.judged():
            signal = _with_abilities(Signal(**event.data["signal"]))
            yield event, Recorded(signal, Verdict(**event.data["verdict"]), attention)

    async def _with_its_setting(self, signal: Signal) -> Signal:
        """Add to a signal that a person wrote the facts of its ticket and executor, as a real one would have them.

        If it names neither, its workspace is the project itself.
        """
        facts = signal.model_dump(exclude_defaults=True)
        if signal.ticket is not None:
            facts = signal_of(await self._reads.ticket(signal.ticket), signal.on).model_dump() | facts
        config = self._project.config.current()
        if executor := config.executors.get(facts.get("executor", "")):
            path = config.path_of(facts.get("repo"))
            facts |= {
                "executor_kind": executor.kind,
                "abilities": executor.abilities,
                "retries": executor.retries,
                "workspace": str(
                    Location(self._project.folders, executor.workspace, str(signal.ticket or 0), path).folder
                ),
                "workspace_kind": executor.workspace,
                "sandboxed": signal.sandboxed or executor.sandbox is not None,
            }
        return Signal.model_validate(facts)


def _with_abilities(signal: Signal) -> Signal:
    """A signal that names only the kind of its executor is given the abilities that this kind declares."""
    if signal.executor_kind is None or "abilities" in signal.model_fields_set:
        return signal
    return signal.model_copy(update={"abilities": abilities_of(signal.executor_kind)})


def _without_allowances(signal: Signal) -> Signal:
    """A rule must hold for every ticket, so what this one was allowed as similar is left out."""
    return signal.model_copy(update={"allowed": ()})


def _casts_doubt(event: Event) -> bool:
    if event.type == "ended":
        return bool(event.data["outcome"] == "cancelled")
    return event.type == "retried" or any(event.data.get(fact) for fact in ("human", "undelivered", "undone_by"))
