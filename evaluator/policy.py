"""Reads and validates the text of a policy."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from evaluator.rules import Example, Judged, Outcome, PolicyFile, Rule
from schemas.errors import BideError
from schemas.sizes import parse_toml
from schemas.values import parse

FILE = "policy.toml"


@dataclass(frozen=True)
class Policy:
    version: str
    rules: tuple[Rule, ...]
    defaults: Mapping[Judged, Outcome]
    examples: tuple[Example, ...]
    python: tuple[str, ...]
    """The Python policies, each written as `file.py:function`."""


def load_policy(text: str, name: str = FILE) -> Policy:
    """Return the policy that the TOML text describes. `name` is what error messages call the file."""
    file = parse(PolicyFile, parse_toml(text, name), name, "invalid_config")
    rules: dict[str, Rule] = {}
    for number, table in enumerate(file.rule, 1):
        where = f"{name}: rule {table['name']!r}" if "name" in table else f"{name}: rule {number}"
        if not any(key.lower() == "name" for key in table):
            table = table | {"name": f"rule-{number}"}
        rule = parse(Rule, table, where, "invalid_config")
        if rule.name in rules:
            raise BideError("invalid_config", f"{where}: name: another rule has it too. Rename one.")
        rules[rule.name] = rule
    examples = [
        parse(Example, table, f"{name}: example {number}", "invalid_config")
        for number, table in enumerate(file.example, 1)
    ]
    return Policy(version_of(text), tuple(rules.values()), file.defaults, tuple(examples), file.python)


def version_of(*texts: str) -> str:
    """Return a short hash of the texts, which identifies a policy in history."""
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]
