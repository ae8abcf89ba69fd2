"""Compares the verdicts in history with those that a candidate policy would have given."""

from dataclasses import dataclass, field

from schemas.attentions import Attention
from schemas.signals import Signal, Verdict

_MOST_EXAMPLES = 3


@dataclass(frozen=True)
class Recorded:
    """A signal in history, its verdict, and the Attention that it opened, if any."""

    signal: Signal
    verdict: Verdict
    attention: Attention | None

    def _attention_closed_by_a_person(self) -> Attention | None:
        attention = self.attention
        return attention if attention and attention.closed_by_kind == "person" else None

    @property
    def was_rejected(self) -> bool:
        """Say whether a person rejected it. An approval with edits counts, since it turns down what was asked."""
        attention = self._attention_closed_by_a_person()
        return attention is not None and (attention.resolution == "rejected" or attention.edited)

    @property
    def was_approved(self) -> bool:
        attention = self._attention_closed_by_a_person()
        return attention is not None and attention.resolution == "approved" and not attention.edited


@dataclass(frozen=True)
class Overruled:
    """Something that a person rejected, and that would now pass."""

    attention: str
    by: str | None
    text: str
    rule: str


@dataclass
class Difference:
    """A group of signals whose verdict would change in the same way, because of the same rule."""

    on: str
    before: str
    after: str
    rule: str
    count: int = 0
    examples: list[str] = field(default_factory=list)


@dataclass
class Replay:
    """The running totals of a replay.

    It keeps only the kinds of difference and what people rejected, so a long history needs little memory.
    """

    rejected_would_pass: list[Overruled] = field(default_factory=list)
    signals: int = 0
    changed: int = 0
    interruptions_saved: int = 0
    interruptions_added: int = 0
    differences: list[Difference] = field(default_factory=list)

    def add(self, recorded: Recorded, now: Verdict) -> None:
        """Count one signal from history. `now` is the verdict that the candidate policy gives it."""
        signal, then, attention = recorded.signal, recorded.verdict, recorded.attention
        self.signals += 1
        if attention and recorded.was_rejected and now.lets_through:
            self.rejected_would_pass.append(Overruled(attention.id, attention.closed_by, signal.text[:500], now.rule))
        if _label(then) == _label(now):
            return
        self.changed += 1
        if then.waits and not now.waits:
            self.interruptions_saved += 1
        if now.waits and not then.waits:
            self.interruptions_added += 1
        difference = self._find_or_add(Difference(signal.on, _label(then), _label(now), now.rule))
        difference.count += 1
        if len(difference.examples) < _MOST_EXAMPLES:
            difference.examples.append(f"ticket {signal.ticket}: {signal.text[:200]}")

    def _find_or_add(self, new: Difference) -> Difference:
        for known in self.differences:
            if (known.on, known.before, known.after, known.rule) == (new.on, new.before, new.after, new.rule):
                return known
        self.differences.append(new)
        return new


def _label(verdict: Verdict) -> str:
    return f"soft, then {verdict.on_timeout}" if verdict.on_timeout else verdict.word
