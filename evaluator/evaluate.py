"""From a signal to a verdict: parts, rules, defaults, guards, and the strongest wins."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from evaluator import defaults
from evaluator.guards import POLICY_ERROR, guards
from evaluator.matching import matches
from evaluator.parts import Part, split
from evaluator.places import Places
from evaluator.policy import FILE, Policy
from schemas.signals import Signal, Verdict


@dataclass(frozen=True)
class Finding:
    part: Part
    matched: list[Verdict]
    """From the rules that match it, or else the default."""


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    findings: list[Finding]
    guards: list[Verdict]


class Evaluator:
    def __init__(self, project: Path, policy: Policy) -> None:
        self.project = project.resolve()
        self.policy = policy
        self._configuration = ("bide.toml", FILE, *(target.rpartition(":")[0] for target in policy.python))

    def judge(self, signal: Signal, opinions: Sequence[Verdict] = ()) -> Judgement:
        """`opinions` come from Python policies, and count as rules that match every part."""
        if signal.cause == "check":
            return Judgement(defaults.A_REVIEWERS_FINDING.model_copy(update={"policy": self.policy.version}), [], [])
        places = Places(self.project, signal, self._configuration)
        parts = split(signal, places)
        findings = [Finding(part, self._verdicts(signal, part, places, opinions)) for part in parts]
        candidates = [verdict for finding in findings for verdict in finding.matched]
        if sent_back := defaults.send_back(signal):
            candidates.append(sent_back)
        nothing = Verdict(strength="none", rule="default", reason="It runs no command.")
        verdict = strongest(candidates or [nothing, *opinions])
        raised = list(guards(signal, parts, places, verdict))
        # A guard explains more than the default does, but a rule that a person wrote explains best.
        if raised and (verdict.rank() < raised[0].rank() or (verdict.word, verdict.rule) == ("hard", "default")):
            verdict = raised[0]
        backs_off = verdict.word in ("none", "notify") and (signal.transient or signal.on == "delivery")
        stamp = {"policy": self.policy.version, "delay": defaults.back_off(signal) if backs_off else None}
        return Judgement(verdict.model_copy(update=stamp), findings, raised)

    def _verdicts(self, signal: Signal, part: Part, places: Places, opinions: Sequence[Verdict]) -> list[Verdict]:
        found = [rule.gives for rule in self.policy.rules if signal.on in rule.on and matches(rule, signal, part)]
        if part.hidden:
            return found
        # A Python policy that failed has no opinion, so it must not displace a default that refuses.
        if found or any(opinion.rule != POLICY_ERROR for opinion in opinions):
            return [*found, *opinions]
        return [self._default(signal, part, places), *opinions]

    def _default(self, signal: Signal, part: Part, places: Places) -> Verdict:
        for on, outcome in self.policy.defaults.items():
            if on == signal.on:
                return outcome.verdict(f"defaults.{on}")
        return defaults.default(signal, part, places)


def strongest(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_precedence)


def _precedence(verdict: Verdict) -> tuple[tuple[int, int, timedelta], bool, str]:
    # The name breaks ties, so that the order of the rules never matters.
    return verdict.rank(), verdict.rule != "default", verdict.rule
