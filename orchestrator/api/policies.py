"""Running policies: check one, explain a verdict, replay history, and propose rules."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from evaluator.evaluate import Judgement
from evaluator.guards import POLICY_ERROR
from evaluator.narrow import as_toml, narrow_rules
from evaluator.policy import FILE, Policy, load_policy
from evaluator.replay import Recorded, Replay
from evaluator.rules import Example
from evaluator.suggest import Suggestion, Suggestions
from orchestrator.api.people import person
from orchestrator.api.replies import find_attention
from orchestrator.api.signals import place_signal
from orchestrator.files import read_text, replace_text
from orchestrator.policy.keeper import Judge, read_policy
from orchestrator.project import Project
from schemas.errors import BideError
from schemas.signals import Signal, Verdict


@dataclass(frozen=True)
class Always:
    toml: str
    covers: list[str]
    """The other open Attentions that it would have let through."""


class Policies:
    def __init__(self, project: Project) -> None:
        self._project, self._reads = project, project.store.reads

    @asynccontextmanager
    async def _judge(self, text: str, name: str = FILE) -> AsyncIterator[Judge]:
        judge = Judge(self._project.folder, load_policy(text, name))
        try:
            yield judge
        finally:
            await judge.python.close()

    def _text(self, file: Path | None) -> tuple[str, str]:
        return (read_text(file, "invalid_config"), file.name) if file else (read_policy(self._project.folder), FILE)

    async def check(self, file: Path | None) -> tuple[Policy, list[tuple[Example, Verdict]]]:
        """The policy as it is written now, and the verdict on each of its examples."""
        text, name = self._text(file)
        async with self._judge(text, name) as judge:
            for opinion in await judge.python.ask(Signal(on="submit")) if judge.policy.python else ():
                if "cannot be loaded" in opinion.reason and opinion.rule == POLICY_ERROR:
                    raise BideError("invalid_config", f"{name}: python: {opinion.reason}")
            signals = [await place_signal(self._project, example.signal()) for example in judge.policy.examples]
            verdicts = [(await judge.explain(signal)).verdict for signal in signals]
            return judge.policy, list(zip(judge.policy.examples, verdicts, strict=True))

    async def explain(self, signal: Signal, file: Path | None) -> Judgement:
        async with self._judge(*self._text(file)) as judge:
            return await judge.explain(await place_signal(self._project, signal))

    async def _history(self) -> AsyncIterator[Recorded]:
        async for event, attention in self._reads.judged():
            yield Recorded(Signal(**event.data["signal"]), Verdict(**event.data["verdict"]), attention)

    async def replay(self, file: Path, progress: Callable[[int, int], object]) -> Replay:
        replay, total = Replay(), await self._reads.count_events("judged")
        async with self._judge(*self._text(file)) as judge:
            async for recorded in self._history():
                replay.add(recorded, (await judge.explain(recorded.signal)).verdict)
                progress(replay.signals, total)
        return replay

    async def suggest(self, at_least: int) -> list[Suggestion]:
        """Rules for what people have approved that often, and never rejected, the most useful first."""
        suggestions = Suggestions()
        async with self._judge(*self._text(None)) as judge:
            async for recorded in self._history():
                signal, attention = recorded.signal.model_copy(update={"allowed": ()}), recorded.attention
                if signal.on == "action" and recorded.was_rejected:
                    suggestions.add_rejection(signal, await judge.explain(signal))
                elif signal.on == "action" and attention and recorded.was_approved:
                    suggestions.add_approval(attention.id, signal, await judge.explain(signal))
        return suggestions.best(at_least)

    async def always(self, attention_id: str) -> Always:
        """The narrowest rules for an open approval. Writes nothing."""
        attention = await find_attention(self._project.store, attention_id)
        signals = {
            wait.attention.id: wait.signal.model_copy(update={"allowed": ()})
            for ticket in await self._reads.tickets(["person/answer"])
            for wait in ticket.waits
            if wait.attention.action
        }
        if (signal := signals.pop(attention.id, None)) is None:
            raise BideError("invalid_input", f"{attention.id} is not about an action. Reply without --always.")
        text, _ = self._text(None)
        async with self._judge(text) as judge:
            toml = as_toml(narrow_rules(signal, await judge.explain(signal)), f"Approved always by {person(None)}.")
        async with self._judge(f"{text}\n{toml}") as judge:
            covers = [id for id, other in signals.items() if (await judge.explain(other)).verdict.lets_through]
        return Always(toml, covers)

    def adopt(self, always: Always) -> None:
        """Appended, so that every byte that the person wrote stays as it is."""
        path = self._project.folder / FILE
        text = path.read_bytes().decode() if path.exists() else ""
        addition = f"\n{always.toml}" if text.endswith("\n") else f"\n\n{always.toml}" if text else always.toml
        if always.toml:
            replace_text(path, text + (addition.replace("\n", "\r\n") if "\r\n" in text else addition))
