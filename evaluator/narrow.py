"""The narrowest rules that let one action through."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from glob import escape as escape_text

import tomlkit
from wcmatch import glob

from evaluator.evaluate import Judgement, strongest
from evaluator.matching import matches
from evaluator.parts import Part
from evaluator.rules import Rule
from schemas.errors import BideError
from schemas.signals import Signal
from schemas.values import JsonObject


def narrow_rules(signal: Signal, judgement: Judgement) -> list[JsonObject]:
    """One for each part that only the default holds. Raises where no such rule could let the action through."""
    held = [f for f in judgement.findings if f.matched and not strongest(f.matched).lets_through]
    stronger = [*judgement.guards, *(strongest(finding.matched) for finding in held)]
    for verdict in stronger:
        if verdict.rule not in ("default", "defaults.action"):
            raise BideError(
                "invalid_input",
                f"No new rule can let this through: {verdict.rule!r} holds it, and the strongest wins. "
                + (
                    "Approve it without --always." if judgement.guards else "Approve it this once, or change that rule."
                ),
            )
    rules = [_rule(signal, finding.part) for finding in held]
    return list({rule["name"]: rule for rule in rules}.values())


def matches_any(table: JsonObject, judged: Iterable[tuple[Signal, Judgement]]) -> bool:
    """Whether a rule matches some part of one of these. It may: it says nothing of arguments that it never saw."""
    rule = Rule.model_validate(table)
    return any(matches(rule, signal, finding.part) for signal, judgement in judged for finding in judgement.findings)


def _rule(signal: Signal, part: Part) -> JsonObject:
    conditions: JsonObject = {"on": "action"}
    if signal.executor:
        conditions["executor"] = escape_text(signal.executor)
    conditions["tool"] = escape_text(part.tool or "")
    if part.command is not None:
        conditions["command"] = escape_text(part.command)
    elif part.path is not None:
        conditions["path"] = glob.escape(part.relative or str(part.path))
    if part.command is None and (args := {k: v for k, v in part.args.items() if not (part.path and k == "path")}):
        conditions["args"] = {name: _exactly(name, value) for name, value in args.items()}
    words = "-".join(re.findall(r"\w+", part.command or part.describe())[:4])[:40].lower()
    digest = hashlib.sha256(json.dumps(conditions, sort_keys=True).encode()).hexdigest()[:6]
    return {"name": f"allow-{words}-{digest}", **conditions, "strength": "none"}


def _exactly(name: str, value: object) -> object:
    if not isinstance(value, str | int | float):
        raise BideError(
            "invalid_input",
            f"A rule cannot match the argument {name!r}, which is not text, a number or a boolean. "
            "Approve it this once, or write a wider rule yourself.",
        )
    return escape_text(value) if isinstance(value, str) else value


def as_toml(rules: Sequence[JsonObject], comment: str) -> str:
    blocks = []
    for rule in rules:
        table = tomlkit.table()
        for key, value in rule.items():
            if isinstance(value, dict):
                value = tomlkit.inline_table()
                value.update(rule[key])
            table[key] = value
        # tomlkit writes an escape character as \e, which TOML 1.0 does not have.
        body = re.sub(r"\\(.)", lambda m: r"\u001b" if m[1] == "e" else m[0], tomlkit.dumps(table))
        blocks.append(f"# {' '.join(comment.split())}\n[[rule]]\n{body}")
    return "\n".join(blocks)
