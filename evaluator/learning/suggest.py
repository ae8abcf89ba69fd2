"""Suggests rules for the actions that people keep approving."""

from contextlib import suppress
from dataclasses import dataclass, field

from evaluator.evaluate import Judgement
from evaluator.learning.narrow import as_toml, general_rule, matches_any, narrow_rule, parts_to_allow
from evaluator.similar import similar_to
from schemas.errors import BideError
from schemas.signals import Signal
from schemas.values import JsonObject

_MOST_ATTENTIONS_LISTED = 10


@dataclass
class Suggestion:
    """A proposed rule, with the approvals that support it."""

    rule: JsonObject
    approvals: int = 0
    attentions: list[str] = field(default_factory=list)
    """The ids of the first few Attentions that were approved."""
    replaces: set[str] = field(default_factory=set)
    """For a general rule, the names of the narrow rules that it covers."""

    def toml(self) -> str:
        more = ", ..." if self.approvals > len(self.attentions) else ""
        return as_toml(
            [self.rule], f"Approved {self.approvals} times, never rejected: {', '.join(self.attentions)}{more}"
        )


class Suggestions:
    """Gathers people's decisions on actions, and proposes rules from them."""

    def __init__(self) -> None:
        self._narrow: dict[str, Suggestion] = {}
        self._general: dict[str, Suggestion] = {}
        self._rejected: dict[str, tuple[Signal, Judgement]] = {}

    def add_rejection(self, signal: Signal, judgement: Judgement) -> None:
        self._rejected[repr((signal.executor, signal.tool, signal.args))] = signal, judgement

    def add_approval(self, attention: str, signal: Signal, judgement: Judgement) -> None:
        """Count an approval towards each rule that it supports. Skip an action that no new rule could let through."""
        counted: dict[str, Suggestion] = {}
        with suppress(BideError):
            # Every rule is made before any is counted, so that an action counts either wholly or not at all.
            parts = parts_to_allow(judgement)
            rules = [narrow_rule(signal, part) for part in parts]
            for part, rule in zip(parts, rules, strict=True):
                counted[rule["name"]] = self._narrow.setdefault(rule["name"], Suggestion(rule))
                # A general rule would not cover a file outside the workspace, which is what was asked about.
                names_a_held_file = any(found.part in part.files for found in judgement.held())
                if names_a_held_file:
                    continue
                if similar := similar_to(part):
                    general = general_rule(similar)
                    counted[general["name"]] = self._general.setdefault(general["name"], Suggestion(general))
                    counted[general["name"]].replaces.add(rule["name"])
        for suggestion in counted.values():
            suggestion.approvals += 1
            suggestion.attentions = [*suggestion.attentions, attention][:_MOST_ATTENTIONS_LISTED]

    def best(self, at_least: int) -> list[Suggestion]:
        """Return the rules with `at_least` approvals that match nothing rejected, the most approved first.

        A general rule is proposed only if the approvals were for different actions. It then replaces their narrow
        rules.
        """
        general = [
            found for found in self._general.values() if len(found.replaces) > 1 and self._qualifies(found, at_least)
        ]
        replaced = {name for suggestion in general for name in suggestion.replaces}
        narrow = [
            found for name, found in self._narrow.items() if name not in replaced and self._qualifies(found, at_least)
        ]
        return sorted([*general, *narrow], key=lambda suggestion: -suggestion.approvals)

    def _qualifies(self, suggestion: Suggestion, at_least: int) -> bool:
        return suggestion.approvals >= at_least and not matches_any(suggestion.rule, self._rejected.values())
