"""From a signal to a verdict: parts, rules, defaults, guards, and the strongest wins."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from evaluator import defaults
from evaluator.guards import POLICY_ERROR, guards
from evaluator.matching import matches, names_file
from evaluator.parts import Part, split
from evaluator.places import Places
from evaluator.policy import FILE, Policy
from evaluator.similar import similar_to
from schemas.actions import Similar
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

    def held(self) -> list[Finding]:
        """The findings on the parts that do not get through."""
        return [found for found in self.findings if found.matched and not strongest(found.matched).lets_through]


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
        findings = [finding for part in parts for finding in self._findings(signal, part, places, opinions)]
        candidates = [verdict for finding in findings for verdict in finding.matched]
        if sent_back := defaults.send_back(signal):
            candidates.append(sent_back)
        nothing = Verdict(strength="none", rule="default", reason="It runs no command.")
        verdict = strongest(candidates or [nothing, *opinions])
        raised = list(guards(signal, [finding.part for finding in findings], places, verdict))
        # A guard explains more than the default does, but a rule that a person wrote explains best.
        if raised and (verdict.rank() < raised[0].rank() or (verdict.word, verdict.rule) == ("hard", "default")):
            verdict = raised[0]
        backs_off = verdict.word in ("none", "notify") and (signal.transient or signal.on == "delivery")
        stamp = {"policy": self.policy.version, "delay": defaults.back_off(signal) if backs_off else None}
        judgement = Judgement(verdict, findings, raised)
        offer = _offer(judgement) if signal.on == "action" and verdict.waits else ()
        return replace(judgement, verdict=verdict.model_copy(update={**stamp, "similar": offer}))

    def _findings(self, signal: Signal, part: Part, places: Places, opinions: Sequence[Verdict]) -> Iterator[Finding]:
        """The finding on a part, and for a command, those on the files that it names."""
        if not part.files:
            yield Finding(part, self._verdicts(signal, part, places, opinions))
            return
        rules = [rule for rule in self.policy.rules if signal.on in rule.on and matches(rule, signal, part)]
        stands_for_its_files = part.only_changes_files and not rules and not opinions and not part.hidden
        yield Finding(part, [] if stands_for_its_files else self._verdicts(signal, part, places, opinions))
        for file in part.files:
            # A rule for `cat *` is about the command. It says nothing of a file outside the workspace.
            is_inside = file.path is not None and places.is_in_workspace(file.path)
            is_covered = is_inside or any(names_file(rule, part, file) for rule in rules)
            file = replace(file, hidden=part.hidden or (is_covered and not stands_for_its_files))
            yield Finding(file, self._verdicts(signal, file, places, opinions))

    def _verdicts(self, signal: Signal, part: Part, places: Places, opinions: Sequence[Verdict]) -> list[Verdict]:
        found = [rule.gives for rule in self.policy.rules if signal.on in rule.on and matches(rule, signal, part)]
        if part.hidden:
            return found
        # A Python policy that failed has no opinion, so it must not displace a default that refuses.
        if found or any(opinion.rule != POLICY_ERROR for opinion in opinions):
            return [*found, *opinions]
        return [self._default(signal, part, places), *opinions]

    def _default(self, signal: Signal, part: Part, places: Places) -> Verdict:
        written = [outcome.verdict(f"defaults.{on}") for on, outcome in self.policy.defaults.items() if on == signal.on]
        verdict = written[0] if written else defaults.default(signal, part, places)
        if verdict.waits and signal.allowed and similar_to(part) in signal.allowed:
            return defaults.SIMILAR
        return verdict


def _offer(judgement: Judgement) -> tuple[Similar, ...]:
    """What `approve --similar` would allow. Nothing, unless the same action would then get through."""
    if judgement.guards:
        return ()
    offer = []
    for finding in judgement.findings:
        if not any(verdict.waits for verdict in finding.matched):
            continue
        similar = similar_to(finding.part)
        if similar is None or not all(is_a_default(verdict) for verdict in finding.matched):
            return ()
        offer.append(similar)
    return tuple(dict.fromkeys(offer))


def is_a_default(verdict: Verdict) -> bool:
    return verdict.rule in ("default", "defaults.action")


def strongest(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_precedence)


def _precedence(verdict: Verdict) -> tuple[tuple[int, int, timedelta], bool, str]:
    # The name breaks ties, so that the order of the rules never matters.
    return verdict.rank(), verdict.rule != "default", verdict.rule
