"""Writes rules that let an action through, for `approve --always` and `policy suggest`.

A narrow rule allows exactly one command, path or call. A general rule allows all similar actions.
"""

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
    """Return a narrow rule for each part that only a default holds.

    Raises BideError if no such rules could let the action through.
    """
    rules = [narrow_rule(signal, part) for part in parts_to_allow(judgement)]
    return list({rule["name"]: rule for rule in rules}.values())


def parts_to_allow(judgement: Judgement) -> list[Part]:
    """Return the parts that need a rule before the action can get through.

    Raises BideError if a rule or a guard holds one of them, since a new rule could not outweigh it.
    """
    held = judgement.held()
    holding = [*judgement.guards, *(strongest(finding.matched) for finding in held)]
    for verdict in holding:
        if not is_a_default(verdict):
            advice = (
                "Approve it without --always." if judgement.guards else "Approve it this once, or change that rule."
            )
            raise BideError(
                "invalid_input",
                f"No new rule can let this through: {verdict.rule!r} holds it, and the strongest wins. {advice}",
            )
    parts = []
    command = None
    for finding in judgement.findings:
        # The findings on a command's files come straight after the finding on the command.
        if not finding.part.word:
            command = finding.part
        if finding in held:
            # A rule for exactly that command covers the files that it names.
            parts.append(command if finding.part.word and command else finding.part)
    if any(part.tool == "read" and not part.path and not part.args for part in parts):
        raise BideError("invalid_input", "It reads a file whose name is known only when it runs. Approve it this once.")
    return parts


def matches_any(table: JsonObject, judged: Iterable[tuple[Signal, Judgement]]) -> bool:
    """Say whether a rule matches some part of any of these signals.

    Even a narrow rule can match another action, because it puts no condition on arguments that it never saw.
    """
    rule = Rule.model_validate(table)
    return any(matches(rule, signal, finding.part) for signal, judgement in judged for finding in judgement.findings)


def general_rule(similar: Similar) -> JsonObject:
    """Return a rule for all executors that allows the same program and subcommand, or the same host."""
    name = "-".join(["allow", *re.findall(r"\w+", similar.command or similar.host or "")]).lower()
    if similar.command is None:
        conditions: JsonObject = {"on": "action", "tool": "fetch", "host": similar.host}
    else:
        command = escape_text(similar.command)
        conditions = {"on": "action", "tool": "shell", "command": [command, f"{command} *"]}
        if command.split()[0] in ("git", "go", "make"):
            options = list(OPTIONS_THAT_RUN_ANY_CODE)
            if command == "git rebase":
                options.append("-x")
            conditions["unless"] = {"command": [f"* {option}*" for option in options]}
    return named(name[:46], conditions)


def named(beginning: str, conditions: JsonObject) -> JsonObject:
    """Return a rule that lets through what meets the conditions, with a name of its own."""
    return {"name": f"{beginning}-{_digest(conditions)}", **conditions, "strength": "none"}


def _digest(conditions: JsonObject) -> str:
    """Return a short hash of the conditions, which keeps the names of different rules apart."""
    return hashlib.sha256(json.dumps(conditions, sort_keys=True).encode()).hexdigest()[:6]


def narrow_rule(signal: Signal, part: Part) -> JsonObject:
    """Return the narrowest rule that allows this part for the signal's executor."""
    conditions: JsonObject = {"on": "action"}
    if signal.executor:
        conditions["executor"] = escape_text(signal.executor)
    conditions["tool"] = escape_text(part.tool or "")
    if part.command is not None:
        conditions["command"] = escape_text(part.command)
    elif part.path is not None:
        conditions["path"] = glob.escape(part.relative or str(part.path))
    args = {name: value for name, value in part.args.items() if not (part.path and name == "path")}
    if part.command is None and args:
        conditions["args"] = {name: _exact_condition(name, value) for name, value in args.items()}
    words = "-".join(re.findall(r"\w+", part.command or part.describe())[:4])[:40].lower()
    return named(f"allow-{words}", conditions)


def _exact_condition(name: str, value: object) -> object:
    """Return the `args` condition that matches only this value of an argument."""
    if not isinstance(value, str | int | float):
        raise BideError(
            "invalid_input",
            f"A rule cannot match the argument {name!r}, which is not text, a number or a boolean. "
            "Approve it this once, or write a wider rule yourself.",
        )
    return escape_text(value) if isinstance(value, str) else value


def as_toml(rules: Sequence[JsonObject], comment: str) -> str:
    """Return the rules as `[[rule]]` tables, with the comment above each."""
    blocks = []
    for rule in rules:
        table = tomlkit.table()
        for key, value in rule.items():
            if isinstance(value, dict):
                value = tomlkit.inline_table()
                value.update(rule[key])
            table[key] = value
        # tomlkit writes an escape character as \e, which TOML 1.0 does not have.
        body = re.sub(r"\\(.)", lambda escape: r"\u001b" if escape[1] == "e" else escape[0], tomlkit.dumps(table))
        blocks.append(f"# {' '.join(comment.split())}\n[[rule]]\n{body}")
    return "\n".join(blocks)
