"""An error in a policy names the file, the rule and the key."""

import pytest

from bide import BideError


def message(load, *arguments):
    with pytest.raises(BideError) as caught:
        load(*arguments)
    assert caught.value.code == "invalid_config"
    return caught.value.message


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"comand": "ls"}, ["'comand'", "Did you mean 'command'?"]),
        ({"on": "actions"}, ["on", "'actions'"]),
        ({"on": "pause"}, ["on", "'pause'"]),
        ({"strength": "firm"}, ["strength", "'firm'"]),
        ({"strength": "refuse"}, ["strength", "refuse = true"]),
        ({"refuse": True}, ["strength", "not both"]),
        ({"strength": "soft"}, ["timeout"]),
        ({"strength": "soft", "timeout": "soon"}, ["timeout", "'soon'"]),
        ({"timeout": "1h"}, ["timeout", "only a soft wait"]),
        ({"on": "failed", "strength": "soft", "timeout": "1h", "on_timeout": "refuse"}, ["on_timeout", "failed"]),
        ({"on": "ready", "command": "ls"}, ["command", "not to ready"]),
        ({"on": ["action", "submit"], "path": "a"}, ["path", "not to submit"]),
        ({"on": "question", "unless": {"tool": "a"}}, ["unless.tool"]),
        ({"unless": {}}, ["unless", "empty"]),
        ({"unless": {"lable": "a"}}, ["unless", "Did you mean 'label'?"]),
        ({"command": []}, ["command"]),
        ({"command": "ls", "path": "a"}, ["path", "shell command"]),
        ({"tool": "shell", "path": "a"}, ["path", "shell command"]),
        ({"tool": "bash", "command": "ls"}, ["command", 'tool = "shell"']),
        ({"args": {"n": {"less": 5}}}, ["args.n", "'less'"]),
        ({"args": {"n": []}}, ["args.n"]),
        ({"max_lines": -1}, ["max_lines"]),
        ({"min_lines": 9, "max_lines": 5}, ["min_lines"]),
    ],
    ids=str,
)
def test_a_wrong_rule_is_named_with_its_key(bench, keys, words):
    said = message(bench.rules, {"name": "mine", "strength": "hard"} | keys)
    assert said.startswith("policy.toml: rule 'mine': ")
    assert [word for word in words if word not in said] == [], said


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[[rule]]\non = action", ["not valid TOML", "line 2"]),
        ("[[rules]]", ["Did you mean 'rule'?"]),
        ('[[rule]]\nstrength = "hard"', ["rule 1: on: this is required"]),
        ('[[rule]]\non = "limit"\nrefuse = true', ["rule 1: refuse", "limit"]),
        ('[[rule]]\nname = "a"\non = "ready"\nrefuse = true\n' * 2, ["rule 'a': name"]),
        ('[[rule]]\nname = "default"\non = "ready"\nrefuse = true', ["rule 'default': name"]),
        ('[defaults.sumbit]\nstrength = "hard"', ["defaults.sumbit"]),
        ("[defaults.blocked]\nrefuse = true", ["defaults", "refuse", "blocked"]),
        ('[[example]]\non = "ready"', ["example 1: expect"]),
        ('python = ["hours.py"]', ["python", "'hours.py'"]),
        ('python = ["policies.hours:decide"]', ["python", "in a file"]),
    ],
)
def test_other_mistakes_say_where_they_are(bench, text, words):
    said = message(bench.use, text)
    assert said.startswith("policy.toml")
    assert [word for word in words if word not in said] == [], said
