"""The Evaluator, which judges each part of a signal and gives the signal the strongest of the verdicts."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from evaluator import defaults
from evaluator.guards import POLICY_ERROR, guards
from evaluator.matching import matches, names_file
from evaluator.parts import FILE_TOOLS, Part, split
from evaluator.places import DATA, Places
from evaluator.policy import FILE, Policy
from evaluator.similar import similar_to
from schemas.actions import Similar
from schemas.signals import Signal, Verdict


@dataclass(frozen=True)
class JudgedPart:
    """The verdicts on one part of a signal."""

    part: Part
    matched: list[Verdict]
    """The verdicts of the rules that match the part, or else the default. It is empty if neither applies."""


@dataclass(frozen=True)
class Judgement:
    """The verdict on a signal, together with the findings and guards that led to it."""

    verdict: Verdict
    findings: list[JudgedPart]
    guards: list[Verdict]

    def held(self) -> list[JudgedPart]:
        """Return the findings on the parts that do not get through."""
        return [found for found in self.findings if found.matched and not strongest(found.matched).lets_through]


class Evaluator:
    """Judges the signals of one project by one policy."""

    def __init__(self, project: Path, policy: Policy, work: Path | None = None, data: Sequence[Path] = ()) -> None:
        """`work` has the project's workspaces and attachments. `data` are bide's other folders, besides `.bide`."""
        self.project = project.resolve()
        self._work = work or self.project / DATA
        self._data = (self.project / DATA, self._work, *data)
        self.policy = policy
        self._configuration = ("bide.toml", FILE, *(target.rpartition(":")[0] for target in policy.python))

    def judge(self, signal: Signal, opinions: Sequence[Verdict] = (), suspended: Mapping[str, str] = {}) -> Judgement:
        """Return the verdict on a signal, with the findings behind it.

        `opinions` are the verdicts of Python policies. They count as rules that match every part. `suspended` has the
        rules that are to accept no work for now, each with the reason.
        """
        if signal.cause == "check":
            return Judgement(defaults.A_REVIEWERS_FINDING.model_copy(update={"policy": self.policy.version}), [], [])
        places = Places(self.project, signal, self._configuration, self._work, self._data)
        parts = split(signal, places)
        findings = [finding for part in parts for finding in self._findings(signal, part, places, opinions)]
        candidates = [verdict for finding in findings for verdict in finding.matched]
        if sent_back := defaults.send_back(signal):
            candidates.append(sent_back)
        if_no_parts = Verdict(strength="none", rule="default", reason="It runs no command.")
        verdict = strongest(candidates or [if_no_parts, *opinions])
        if signal.on == "ready" and verdict.lets_through:
            verdict = self._as_far_as_trusted(signal, verdict, [*candidates, *opinions], suspended)
        guard_verdicts = list(guards(signal, [finding.part for finding in findings], places, verdict))
        # A guard explains more than the default does, but a rule that a person wrote explains best.
        is_hard_by_default = (verdict.word, verdict.rule) == ("hard", "default")
        if guard_verdicts and (verdict.rank() < guard_verdicts[0].rank() or is_hard_by_default):
            verdict = guard_verdicts[0]
        backs_off = verdict.word in ("none", "notify") and (signal.transient or signal.on == "delivery")
        delay = defaults.back_off(signal) if backs_off else None
        judgement = Judgement(verdict, findings, guard_verdicts)
        offer = _similar_to_offer(signal, judgement) if signal.on == "action" and verdict.waits else ()
        verdict = verdict.model_copy(update={"policy": self.policy.version, "delay": delay, "similar": offer})
        return replace(judgement, verdict=verdict)

    def _as_far_as_trusted(
        self, signal: Signal, verdict: Verdict, candidates: Sequence[Verdict], suspended: Mapping[str, str]
    ) -> Verdict:
        """Have work that rules would accept wait after all, if one of them is suspended or has drawn it."""
        accepting = sorted({it.rule for it in candidates} - {"default", "defaults.ready"})
        # Work that is as a person approved it has been looked at already.
        for name in () if signal.as_approved else accepting:
            if name in suspended:
                lift = f"bide policy trust {shlex.quote(name)}"
                reason = f"That rule is suspended, because {suspended[name]}. To lift that: {lift}"
                return Verdict(strength="hard", rule=name, reason=reason)
        for rule in () if signal.as_approved else self.policy.rules:
            if rule.name in accepting and signal.draw is not None and signal.draw < rule.sample:
                reason = (
                    f"It would accept this work, and shows you {rule.sample:.0%} of that. Rejecting suspends the rule."
                )
                return Verdict(strength="hard", rule=rule.name, reason=reason, sampled=True)
        return verdict.model_copy(update={"accepting": tuple(accepting)}) if accepting else verdict

    def _findings(
        self, signal: Signal, part: Part, places: Places, opinions: Sequence[Verdict]
    ) -> Iterator[JudgedPart]:
        """Yield the finding on a part. For a command, also yield one for each file that it names."""
        if not part.files:
            yield JudgedPart(part, self._verdicts(signal, part, places, opinions))
            return
        rules = [rule for rule in self.policy.rules if signal.on in rule.on and matches(rule, signal, part)]
        judged_by_files_alone = part.only_changes_files and not rules and not opinions and not part.hidden
        yield JudgedPart(part, [] if judged_by_files_alone else self._verdicts(signal, part, places, opinions))
        for file in part.files:
            # A rule for `cat *` is about the command. It says nothing of a file outside the workspace.
            is_inside = file.path is not None and places.is_in_workspace(file.path)
            is_covered = is_inside or any(names_file(rule, part, file) for rule in rules)
            file = replace(file, hidden=part.hidden or (is_covered and not judged_by_files_alone))
            yield JudgedPart(file, self._verdicts(signal, file, places, opinions))

    def _verdicts(self, signal: Signal, part: Part, places: Places, opinions: Sequence[Verdict]) -> list[Verdict]:
        """Return the verdicts of the rules and Python policies that apply to a part, or else its default."""
        found = [rule.gives for rule in self.policy.rules if signal.on in rule.on and matches(rule, signal, part)]
        if part.hidden:
            return found
        # A Python policy that failed has no opinion, so it must not displace a default that refuses.
        if found or any(opinion.rule != POLICY_ERROR for opinion in opinions):
            return [*found, *opinions]
        return [self._default(signal, part, places), *opinions]

    def _default(self, signal: Signal, part: Part, places: Places) -> Verdict:
        """Return the policy's default for the part, or else bide's own. `approve --similar` lifts one that waits."""
        if signal.as_approved and signal.cause != "recheck":
            return defaults.AS_APPROVED
        configured = [
            outcome.verdict(f"defaults.{on}") for on, outcome in self.policy.defaults.items() if on == signal.on
        ]
        verdict = configured[0] if configured else defaults.default(signal, part, places)
        if verdict.waits and signal.allowed and _similar(signal, part) in signal.allowed:
            return defaults.SIMILAR
        return verdict


def _similar(signal: Signal, part: Part) -> Similar | None:
    """A coding agent's tools besides the common ones are those of its MCP servers. Each can be allowed by its name."""
    is_common = part.tool in (None, "shell", "fetch", "execute", "other", *FILE_TOOLS)
    return (
        Similar(tool=part.tool) if signal.abilities.keeps_its_own_conversation and not is_common else similar_to(part)
    )


def _similar_to_offer(signal: Signal, judgement: Judgement) -> tuple[Similar, ...]:
    """Return what `approve --similar` would allow, or nothing if the same action would still have to wait."""
    if judgement.guards:
        return ()
    offer = []
    for finding in judgement.findings:
        if not any(verdict.waits for verdict in finding.matched):
            continue
        similar = _similar(signal, finding.part)
        if similar is None or not all(is_a_default(verdict) for verdict in finding.matched):
            return ()
        offer.append(similar)
    return tuple(dict.fromkeys(offer))


def is_a_default(verdict: Verdict) -> bool:
    """Say whether a verdict on an action comes from a default, and not from a rule or a guard."""
    return verdict.rule in ("default", "defaults.action")


def strongest(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_precedence)


def _precedence(verdict: Verdict) -> tuple[tuple[int, int, timedelta], bool, str]:
    # The name breaks ties, so that the order of the rules never matters.
    return verdict.rank(), verdict.rule != "default", verdict.rule
