"""Rules that let an action through: the narrowest ones, and ones for all similar actions."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from glob import escape as escape_text

import tomlkit
from wcmatch import glob

from evaluator.evaluate import Judgement, is_a_default, strongest
from evaluator.matching import matches
from evaluator.parts import Part
from evaluator.rules import Rule
from evaluator.similar import OPTIONS_THAT_RUN_ANY_CODE
from schemas.actions import Similar
from schemas.errors import BideError
from schemas.signals import Signal
from schemas.values import JsonObject


def narrow_rules(signal: Signal, judgement: Judgement) -> list[JsonObject]:
    """One for each part that only the default holds. Raises where no such rule could let the action through."""
    rules = [narrow_rule(signal, part) for part in parts_to_allow(judgement)]
    return list({rule["name"]: rule for rule in rules}.values())


def parts_to_allow(judgement: Judgement) -> list[Part]:
    """The parts that need a rule. Raises if a rule or a guard holds one, since a new rule could not outweigh it."""
    held = judgement.held()
    stronger = [*judgement.guards, *(strongest(finding.matched) for finding in held)]
    for verdict in stronger:
        if not is_a_default(verdict):
            raise BideError(
                "invalid_input",
                f"No new rule can let this through: {verdict.rule!r} holds it, and the strongest wins. "
                + (
                    "Approve it without --always." if judgement.guards else "Approve it this once, or change that rule."
                ),
            )
    parts, command = [], None
    for finding in judgement.findings:
        command = command if finding.part.word else finding.part
        if finding in held:
            # A rule for exactly that command covers the files that it names.
            parts.append(command if finding.part.word and command else finding.part)
    if any(part.tool == "read" and not part.path and not part.args for part in parts):
        raise BideError("invalid_input", "It reads a file whose name is known only when it runs. Approve it this once.")
    return parts


def matches_any(table: JsonObject, judged: Iterable[tuple[Signal, Judgement]]) -> bool:
    """Whether a rule matches some part of one of these. It may: it says nothing of arguments that it never saw."""
    rule = Rule.model_validate(table)
    return any(matches(rule, signal, finding.part) for signal, judgement in judged for finding in judgement.findings)


def general_rule(similar: Similar) -> JsonObject:
    """A rule for all executors that allows the same program and subcommand, or the same host."""
    name = "-".join(["allow", *re.findall(r"\w+", similar.command or similar.host or "")]).lower()
    if similar.command is None:
        conditions: JsonObject = {"on": "action", "tool": "fetch", "host": similar.host}
    else:
        command = escape_text(similar.command)
        conditions = {"on": "action", "tool": "shell", "command": [command, f"{command} *"]}
        if command.split()[0] in ("git", "go", "make"):
            options = [*OPTIONS_THAT_RUN_ANY_CODE, *(["-x"] if command == "git rebase" else [])]
            conditions["unless"] = {"command": [f"* {option}*" for option in options]}
    return {"name": f"{name[:46]}-{_digest(conditions)}", **conditions, "strength": "none"}


def _digest(conditions: JsonObject) -> str:
    return hashlib.sha256(json.dumps(conditions, sort_keys=True).encode()).hexdigest()[:6]


def narrow_rule(signal: Signal, part: Part) -> JsonObject:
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
    return {"name": f"allow-{words}-{_digest(conditions)}", **conditions, "strength": "none"}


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
