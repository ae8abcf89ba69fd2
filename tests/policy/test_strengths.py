"""Which verdict wins, and what applies where no rule matches."""

from datetime import timedelta
from itertools import combinations

import pytest

from executors.shell import Shell

LADDER = [
    {"strength": "none"},
    {"strength": "notify"},
    {"strength": "soft", "timeout": "1h", "on_timeout": "proceed"},
    {"strength": "soft", "timeout": "9h", "on_timeout": "proceed"},
    {"strength": "soft", "timeout": "1m"},
    {"strength": "soft", "timeout": "1s", "on_timeout": "refuse"},
    {"strength": "hard"},
    {"refuse": True},
    {"strength": "stop"},
]


def test_the_stronger_of_any_two_rules_wins(bench):
    for weak, strong in combinations(LADDER, 2):
        for weak_name, strong_name in ("ab", "ba"):
            bench.rules(weak | {"name": weak_name}, strong | {"name": strong_name})
            assert bench.act("pay").rule == strong_name, (weak, strong)


def test_a_verdict_carries_the_terms_of_its_rule_and_expires_unless_told_otherwise(bench):
    bench.rules({"strength": "soft", "timeout": "4h", "reason": "Have a look."})
    verdict = bench.act("pay")
    assert (verdict.timeout, verdict.on_timeout, verdict.reason) == (timedelta(hours=4), "expire", "Have a look.")


def test_a_rule_with_no_name_is_known_by_its_number(bench):
    bench.rules({"tool": "other", "strength": "none"}, {"strength": "notify"})
    assert bench.act("pay").rule == "rule-2"


@pytest.mark.parametrize(
    ("on", "facts", "word"),
    [
        ("submit", {}, "none"),
        ("action", {"tool": "fetch"}, "hard"),
        ("action", {"tool": "shell", "args": {"command": "make"}, "abilities": Shell.abilities}, "none"),
        ("question", {}, "hard"),
        ("ready", {}, "hard"),
        ("ready", {"abilities": Shell.abilities}, "none"),
        ("blocked", {}, "hard"),
        ("failed", {}, "hard"),
        ("failed", {"transient": True, "attempt": 3}, "none"),
        ("failed", {"transient": True, "attempt": 4}, "hard"),
        ("delivery", {}, "soft"),
        ("limit", {}, "hard"),
        ("pause", {}, "hard"),
        ("stop", {}, "stop"),
    ],
    ids=str,
)
def test_each_signal_has_a_default(bench, on, facts, word):
    assert bench.judge(on, **facts).word == word


@pytest.mark.parametrize(
    ("tool", "path", "in_its_own", "in_the_project"),
    [
        ("read", "src/a.py", "none", "none"),
        ("edit", "src/a.py", "none", "hard"),
        ("delete", "src/a.py", "none", "hard"),
        ("read", "/srv/a.py", "hard", "hard"),
        ("edit", "/srv/a.py", "hard", "hard"),
        ("read", ".bide/bide.db", "none", "hard"),
    ],
)
def test_routine_file_actions_ask_nobody(bench, tool, path, in_its_own, in_the_project):
    assert bench.act(tool, {"path": path}).word == in_its_own
    assert bench.act(tool, {"path": path}, workspace=None, workspace_kind="project").word == in_the_project


def test_retries_and_deliveries_back_off_up_to_a_minute(bench):
    assert [bench.judge("delivery", attempt=n).timeout.seconds for n in (1, 2, 3, 6, 99)] == [2, 4, 8, 60, 60]
    assert [bench.judge("failed", transient=True, attempt=n).delay.seconds for n in (1, 2, 3)] == [1, 2, 4]


def test_defaults_replace_the_default_of_that_signal_alone(bench):
    bench.use('[defaults.submit]\nstrength = "notify"')
    assert (bench.judge("submit").word, bench.judge("submit").rule) == ("notify", "defaults.submit")
    assert bench.judge("ready").rule == "default"


def test_a_default_applies_only_where_no_rule_matches(bench):
    bench.rules({"command": "ls", "strength": "none"}, defaults={"action": {"refuse": True}})
    assert [bench.shell(line).word for line in ("ls", "make", "ls; make")] == ["none", "refuse", "refuse"]
    assert bench.act("read", {"path": "a"}).word == "refuse"


def test_a_rule_can_hold_a_shell_executors_own_command(bench):
    bench.rules({"command": "deploy *", "strength": "hard"})
    assert bench.shell("deploy prod", abilities=Shell.abilities).word == "hard"
