"""What the Evaluator makes of a sandbox, and of hosts."""

import pytest

from bide import BideError
from executors.shell import Shell


@pytest.mark.parametrize(
    "line", ["python x.py", "cat /srv/a > $OUT", "ls 'open", "git config a.b c", "cd /tmp && rm -rf .git", "$(a) b"]
)
def test_a_command_runs_unasked_only_in_a_sandbox(bench, line):
    assert (bench.shell(line, sandboxed=True).word, bench.shell(line).word) == ("none", "hard")


def test_what_leaves_it_still_waits(bench):
    confined = {"sandboxed": True, "abilities": Shell.abilities}
    assert bench.act("fetch", {"host": "a.test", "port": 443}, **confined).word == "hard"
    assert bench.act("mcp__mail__send", sandboxed=True).word == "hard"
    assert bench.judge("ready", paths=["policy.toml"], **confined).rule == "guard:protected-file"
    assert bench.shell("make", cause="cut_off", **confined).rule == "guard:cut-off"


def test_rules_hold_and_refuse_there_and_can_tell_where_they_are(bench):
    bench.rules({"command": "git push*", "refuse": True}, {"sandboxed": True, "command": "make", "strength": "notify"})
    assert bench.shell("sh -c 'git push'", sandboxed=True).word == "refuse"
    assert (bench.shell("make", sandboxed=True).word, bench.shell("make").word) == ("notify", "hard")


@pytest.mark.parametrize(
    ("args", "word"),
    [
        ({"host": "Docs.Example.COM."}, "none"),
        ({"url": "https://user@docs.example.com:8443/a"}, "none"),
        ({"url": "https://bücher.example.com"}, "none"),
        ({"url": "https://docs.example.com@other.test/"}, "hard"),
        ({"host": "example.com.other.test"}, "hard"),
        ({"host": "xn--bse-sna.test"}, "refuse"),
        ({"url": "https://other.test\\@docs.example.com/"}, "refuse"),
    ],
    ids=str,
)
def test_a_host_matches_in_any_spelling_and_doubt_holds(bench, args, word):
    bench.rules({"host": "*.Example.com", "strength": "none"}, {"host": "BÖSE.test", "refuse": True})
    assert bench.act("fetch", args).word == word
    assert bench.act("deploy", args).word == "hard"


@pytest.mark.parametrize(
    ("rule", "message"), [({"host": "https://a.test/x"}, 'such as "a.test"'), ({"host": "a", "tool": "shell"}, "fetch")]
)
def test_a_host_that_could_never_match_is_an_error(bench, rule, message):
    with pytest.raises(BideError, match=message):
        bench.rules(rule | {"strength": "none"})


def test_eval_takes_a_host_and_knows_an_executors_sandbox(project):
    project.write("bide.toml", 'executors.a = { kind = "stdio", command = ["a"], sandbox = true }')
    project.write("policy.toml", 'rule = [{ on = "action", host = "a.test", strength = "notify" }]')
    asked = (
        ["--host", "a.test"],
        ["--command", "x"],
        ["--command", "x", "--sandboxed"],
        ["--command", "x", "--executor", "a"],
    )
    assert [project.json("policy", "eval", *flags)["strength"] for flags in asked] == ["notify", "hard", "none", "none"]
