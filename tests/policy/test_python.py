"""Python policies have their say beside the rules, and fail closed."""

import anyio
import pytest

from orchestrator.policy import host
from support.embedded import eventually

POLICY = """
import os, pathlib, sys, time
from bide import Outcome

def decide(signal):
    print("What a policy prints is not its reply.")
    match signal.tool:
        case "raise":
            raise KeyError("hours")
        case "exit":
            sys.exit(0)
        case "die":
            os._exit(1)
        case "hang":
            pathlib.Path("hanging").touch()
            time.sleep(600)
        case "object":
            return Outcome(strength="notify")
    return signal.args.get("say")
"""


@pytest.fixture
def judge(project, app):
    project.write("hours.py", POLICY)
    project.write(
        "policy.toml",
        """
        python = ["hours.py:decide"]
        rule = [{name = "held", on = "action", tool = "held", strength = "hard"},
                {name = "free", on = "action", tool = ["free", "raise", "exit", "die", "hang"], strength = "none"}]
        """,
    )
    return lambda tool, **args: app.evaluate({"on": "action", "tool": tool, "args": args})


async def test_its_outcome_counts_as_a_rule_and_none_is_no_opinion(judge):
    for tool, say, word, rule in [
        ("other", None, "hard", "default"),
        ("other", "none", "none", "hours.py:decide"),
        ("object", None, "notify", "hours.py:decide"),
        ("free", "refuse", "refuse", "hours.py:decide"),
        ("free", {"strength": "soft", "timeout": "1h"}, "soft", "hours.py:decide"),
        ("held", "none", "hard", "held"),
    ]:
        verdict = await judge(tool, say=say)
        assert (verdict.word, verdict.rule) == (word, rule)
    assert (await judge("edit", path="hours.py", say="none")).rule == "guard:protected-file"


async def test_raising_or_returning_nonsense_holds_the_signal(judge):
    assert "KeyError: 'hours' (hours.py, line 8)" in (await judge("raise")).reason
    for nonsense in (True, False, 0, "yes", [], {}, {"strength": "soft"}, {"strenght": "none"}):
        verdict = await judge("free", say=nonsense)
        assert (verdict.word, verdict.rule) == ("hard", "guard:policy-error"), nonsense


@pytest.mark.parametrize(("tool", "cause"), [("exit", "exited"), ("die", "exited"), ("hang", "took over")])
async def test_dying_or_hanging_holds_that_signal_and_not_the_next(judge, monkeypatch, tool, cause):
    with monkeypatch.context() as patch:
        if tool == "hang":
            patch.setattr(host, "TIME_LIMIT", 0.2)
        verdict = await judge(tool)
    assert verdict.word == "hard"
    assert cause in verdict.reason
    assert (await judge("free")).word == "none"


async def test_a_failure_does_not_weaken_a_default_that_refuses(project, judge):
    project.write("policy.toml", 'python = ["hours.py:decide"]\n[defaults.action]\nrefuse = true')
    assert (await judge("raise")).word == "refuse"


async def test_an_edit_takes_effect_under_a_new_version_and_a_broken_one_holds(project, judge):
    first = await judge("free")
    project.write("hours.py", "def decide(")
    assert "SyntaxError" in (await judge("free")).reason
    project.write("hours.py", "async def decide(signal): return 'stop'")
    last = await judge("free")
    assert (first.word, last.word) == ("none", "stop")
    assert first.policy != last.policy


async def test_signals_queued_behind_a_hanging_policy_get_the_one_that_replaces_it(project, judge, monkeypatch):
    monkeypatch.setattr(host, "TIME_LIMIT", 1.5)
    words = []

    async def hang():
        words.append((await judge("hang")).word)

    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(hang)
        await eventually((project / "hanging").exists)
        project.write("policy.toml", '[defaults.action]\nstrength = "notify"')
        await judge("free")
    assert words.count("notify") >= 2


def test_check_reports_one_that_cannot_be_loaded(project, judge):
    project.write("hours.py", "def decided(signal): ...")
    refusal = project.refusal("policy", "check")
    assert refusal["code"] == "invalid_config"
    assert "has no function 'decide'" in refusal["message"]
