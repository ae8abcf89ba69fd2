"""A policy, read from its text."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from evaluator.rules import Example, Judged, Outcome, PolicyFile, Rule
from schemas.errors import BideError
from schemas.toml import parse_toml
from schemas.values import parse

FILE = "policy.toml"


@dataclass(frozen=True)
class Policy:
    version: str
    rules: tuple[Rule, ...]
    defaults: Mapping[Judged, Outcome]
    examples: tuple[Example, ...]
    python: tuple[str, ...]


def load_policy(text: str, name: str = FILE) -> Policy:
    file = parse(PolicyFile, parse_toml(text, name), name, "invalid_config")
    rules: dict[str, Rule] = {}
    for number, table in enumerate(file.rule, 1):
        where = f"{name}: rule {table['name']!r}" if "name" in table else f"{name}: rule {number}"
        unnamed = not any(key.lower() == "name" for key in table)
        rule = parse(Rule, table | {"name": f"rule-{number}"} if unnamed else table, where, "invalid_config")
        if rules.setdefault(rule.name, rule) is not rule:
            raise BideError("invalid_config", f"{where}: name: another rule has it too. Rename one.")
    examples = [
        parse(Example, table, f"{name}: example {number}", "invalid_config")
        for number, table in enumerate(file.example, 1)
    ]
    return Policy(version_of(text), tuple(rules.values()), file.defaults, tuple(examples), file.python)


def version_of(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]
