"""Suggests rules that accept finished work, from the reviews that people have decided."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from glob import escape
from itertools import product

from evaluator.evaluate import Judgement
from evaluator.learning.narrow import as_toml, named
from evaluator.matching import matches
from evaluator.rules import Rule
from schemas.signals import Signal
from schemas.values import JsonObject

_SIZES = (20, 50, 100, 200, 400)
_PROSE = ["**/*.md", "**/*.rst"]
_MOST_RULES, _MOST_SCOPES, _MOST_LISTED = 3, 4, 10
_AT_BEST = {"checked": True, "tests_notice": True, "weakens_tests": False, "sensitive": False}


@dataclass(frozen=True, eq=False)
class Decided:
    """Finished work, and whether a person was content with it."""

    attention: str | None
    """It is None if no person closed a review of it, as when a rule accepted the work."""
    signal: Signal
    judgement: Judgement
    was_good: bool

    def is_accepted_by(self, rules: Sequence[Rule]) -> bool:
        """Say whether these rules would accept it, or have a share in that beside the rules in force.

        Each file is judged apart, so two rules can accept together what neither accepts alone. What is unknown about
        the work never counts for a rule, and always against it.
        """
        unknown = {name: best for name, best in _AT_BEST.items() if getattr(self.signal, name) is None}
        signal = self.signal.model_copy(update=unknown) if unknown and not self.was_good else self.signal
        if self.judgement.guards:
            return False
        met = [it for it in self.judgement.findings if any(matches(rule, signal, it.part) for rule in rules)]
        return bool(met) and all(it in met for it in self.judgement.held())


@dataclass(frozen=True)
class Acceptance:
    """A proposed rule, with the reviews that support it."""

    rule: JsonObject
    approvals: int
    attentions: list[str]
    out_of: int

    def toml(self) -> str:
        # With no bad one among so many, this is the rate that would give that result one time in twenty.
        bound = 1 - 0.05 ** (1 / self.approvals)
        claim = f"This would have accepted {self.approvals} of your {self.out_of} reviews"
        claim += ", and you rejected and undid none of them."
        caution = f"# A sample of that size cannot rule out that {bound:.0%} of what it accepts is bad."
        caution += "\n# The rule was fitted to those reviews, so the share could be higher."
        return as_toml([self.rule], claim).replace("\n", f"\n{caution}\n", 1)


def suggest_acceptance(decided: Sequence[Decided], at_least: int) -> list[Acceptance]:
    """Return rules that nothing contradicts. Each adds `at_least` reviews to those that the ones before it cover."""
    reviews = [it for it in decided if it.attention]
    good = [it for it in reviews if it.was_good and _only_defaults_hold(it)]
    bad = [it for it in decided if not it.was_good]
    candidates = []
    for conditions in _candidates(good):
        rule = Rule.model_validate({"name": "candidate", **conditions, "strength": "none"})
        if not any(it.is_accepted_by([rule]) for it in bad):
            candidates.append((conditions, rule, [it for it in good if it.is_accepted_by([rule])]))
    found, chosen, covered = list[Acceptance](), list[Rule](), set[Decided]()
    while candidates and len(found) < _MOST_RULES:
        # Of those that cover as many, the first is the narrowest.
        conditions, rule, met = best = max(candidates, key=lambda candidate: len(set(candidate[2]) - covered))
        candidates.remove(best)
        if len(set(met) - covered) < at_least:
            break
        if any(it.is_accepted_by([*chosen, rule]) for it in bad):
            continue
        chosen.append(rule)
        covered.update(met)
        table = named("accept", conditions) | {"sample": 0.5 if len(met) < 10 else 0.25 if len(met) < 30 else 0.1}
        found.append(Acceptance(table, len(met), [str(it.attention) for it in met[:_MOST_LISTED]], len(reviews)))
    return found


def _only_defaults_hold(review: Decided) -> bool:
    """Say whether it would wait today, and a new rule could change that."""
    verdicts = [verdict for part in review.judgement.held() for verdict in part.matched if not verdict.lets_through]
    return bool(verdicts) and all(verdict.rule in ("default", "defaults.ready") for verdict in verdicts)


def _candidates(good: Sequence[Decided]) -> Iterator[JsonObject]:
    signals = [it.signal for it in good]
    usual = {
        "path": Counter(
            folder for it in signals for folder in {path.partition("/")[0] for path in it.paths if "/" in path}
        ),
        "label": Counter(label for it in signals for label in it.labels),
        "executor": Counter(it.executor for it in signals if it.executor),
        "repo": Counter(it.repo for it in signals if it.repo),
    }
    scopes: list[JsonObject] = [
        {key: escape(name) + ("/**" if key == "path" else "")}
        for key, counts in usual.items()
        for name, _ in counts.most_common(_MOST_SCOPES)
    ]
    plain = {"weakens_tests": False, "sensitive": False}
    for size in _SIZES:
        yield {"on": "ready", "path": _PROSE, **plain, "max_lines": size}
        for tested, scope in product(({"tests_notice": True}, {}), [*scopes, {}]):
            yield {"on": "ready", **scope, "checked": True, **tested, **plain, "max_lines": size}
