"""Rules that hold see through other spellings of a command. Rules that let through do not."""

import pytest

SPELLINGS = [
    *('git "push"', "'git' pu'sh'", "\\git push", "git $'pu\\x73h'", "git pu\\\nsh", "/usr/bin/git push"),
    *("A=1 git push", "git -C src --no-pager push", "sudo git push", "sudo -u me git push", "env -i A=1 git push"),
    *("timeout 5 git push", "nice -n 5 nohup git push", "xargs -n1 git push", "uv run git push", "coproc git push"),
    *("sh -c 'git push'", 'bash -lc "ls && git push"', "sudo sh -c \"env sh -c 'git push'\"", "eval git push"),
    *("env -S 'git push'", "trap 'git push' EXIT", "sh <<EOF\ngit push\nEOF", "bash <<< 'git push'"),
]


@pytest.mark.parametrize("line", SPELLINGS)
def test_only_a_rule_that_holds_sees_through_a_spelling(bench, line):
    for outcome in ({"refuse": True}, {"strength": "hard"}, {"strength": "soft", "timeout": "1h"}):
        bench.rules({"strength": "none"}, {"name": "it", "command": "git push"} | outcome)
        assert bench.shell(line).rule == "it", outcome
    for outcome in ({"strength": "none"}, {"strength": "soft", "timeout": "1h", "on_timeout": "proceed"}):
        bench.rules({"command": "git push"} | outcome)
        assert bench.shell(line).word == "hard", outcome


def test_the_command_that_find_runs_is_seen(bench):
    bench.rules({"command": "find *", "strength": "none"}, {"command": "rm *", "refuse": True})
    assert bench.shell(r"find . -exec rm {} \;").word == "refuse"


def test_a_redirect_inside_a_wrapped_script_is_seen(bench):
    bench.rules({"strength": "none"}, {"path": "secrets/*", "refuse": True})
    assert bench.shell("sh -c 'ls > secrets/key'").word == "refuse"


@pytest.mark.parametrize("line", ["echo git push", "git commit -m 'git push'", "sudo echo git push"])
def test_mentioning_a_command_is_not_running_it(bench, line):
    bench.rules({"strength": "none"}, {"command": "git push", "refuse": True})
    assert bench.shell(line).word == "none"


def test_allowing_a_wrapped_command_needs_no_rule_for_what_is_inside(bench):
    bench.rules({"command": "uv run pytest", "strength": "none"})
    assert bench.shell("uv run pytest").word == "none"


@pytest.mark.parametrize("option", ["--output=x", '"--output=x"', "--out''put=x", "$OPTION", "--{output,stat}"])
def test_an_exception_to_an_allowing_rule_cannot_be_spelled_around(bench, option):
    bench.rules({"command": "git diff *", "unless": {"command": "* --output*"}, "strength": "none"})
    assert bench.shell("git diff --stat").word == "none"
    assert bench.shell(f"git diff {option}").word == "hard"
