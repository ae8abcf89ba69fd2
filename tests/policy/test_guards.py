"""What waits for a person even under a policy that allows everything."""

import pytest

EVERY = ["submit", "action", "question", "ready", "blocked", "failed", "delivery", "limit"]
IN_THE_PROJECT = {"workspace": None, "workspace_kind": "project"}


@pytest.fixture(autouse=True)
def allow_everything(bench):
    bench.rules({"name": "all", "on": EVERY, "strength": "none"}, python=["policies/hours.py:decide"])


def form(**field):
    return {"type": "object", "properties": {"size": {"type": "integer", **field}}, "required": ["size"]}


def test_a_question_proceeds_only_if_its_defaults_answer_it(bench):
    assert bench.judge("question", form=form(default=1)).word == "none"
    for unanswered in (None, form(), form(default=1, minimum=2)):
        assert bench.judge("question", form=unanswered).rule == "guard:no-default"


def test_failing_work_is_sent_back_and_then_reaches_a_person(bench):
    checks = [{"name": "tests", "passed": False}]
    assert bench.judge("ready", checks=checks, attempt=3).word == "refuse"
    assert bench.judge("ready", checks=checks, attempt=4).rule == "guard:failing-checks"


@pytest.mark.parametrize(
    ("on", "facts", "guard"),
    [
        ("limit", {}, "limit"),
        ("blocked", {"cause": "expiry"}, "expiry"),
        ("blocked", {"cause": "dependency"}, "dependency"),
        ("blocked", {"attempt": 4}, "in-a-row"),
        ("failed", {"attempt": 4}, "in-a-row"),
        ("action", {"tool": "pay", "cause": "cut_off"}, "cut-off"),
        ("action", {"tool": "edit", "args": {"path": "/srv/a"}, "cause": "cut_off"}, "cut-off"),
        ("action", {"tool": "shell", "args": {"command": ["ls"]}}, "unclear"),
    ],
    ids=str,
)
def test_some_signals_always_need_a_person(bench, on, facts, guard):
    verdict = bench.judge(on, **facts)
    assert (verdict.word, verdict.rule) == ("hard", f"guard:{guard}")


def test_three_in_a_row_may_go_on_unattended(bench):
    assert [bench.judge(on, attempt=3).word for on in ("blocked", "failed")] == ["none", "none"]


@pytest.mark.parametrize("tool", ["read", "edit"])
def test_a_cut_off_read_or_edit_of_the_workspace_may_run_again(bench, tool):
    assert bench.act(tool, {"path": "a.py"}, cause="cut_off").word == "none"


@pytest.mark.parametrize(
    "path", ["bide.toml", "policy.toml", "POLICY.TOML", "policies/hours.py", ".bide/bide.db", ".git/hooks/pre-push"]
)
def test_the_files_of_bide_and_git_may_be_read_but_not_written(bench, path):
    assert bench.act("read", {"path": path}, **IN_THE_PROJECT).word == "none"
    for verdict in (
        bench.act("edit", {"path": path}, **IN_THE_PROJECT),
        bench.act("delete", {"path": f"../../../{path}"}),
        bench.judge("ready", paths=[path], **IN_THE_PROJECT),
        bench.shell(f"echo x >> {path}", **IN_THE_PROJECT),
        bench.shell(f"tee {bench.project}/{path}"),
    ):
        assert verdict.rule == "guard:protected-file"


def test_a_link_does_not_hide_a_protected_file(bench):
    (bench.workspace / "notes").symlink_to(bench.project / "policy.toml")
    assert bench.act("edit", {"path": "notes"}).rule == "guard:protected-file"


def test_a_tickets_own_workspace_is_not_data_but_anothers_is(bench):
    assert bench.act("edit", {"path": "a.py"}).word == "none"
    assert bench.act("edit", {"path": "../2/a.py"}).rule == "guard:protected-file"


@pytest.mark.parametrize(
    "line",
    [
        *("sed -i s/a/b/ policy.toml", "rm *.toml", "rm -r .", "dd of=bide.toml", "cd .git && touch config"),
        *("sudo sh -c 'mv x policy.toml'", "cp drafts/policy.toml .", "git config core.hooksPath hooks"),
        *("git -C . config user.name me", "git checkout policy.toml"),
    ],
)
def test_a_command_that_may_write_a_protected_file_is_held(bench, line):
    assert bench.shell(line, **IN_THE_PROJECT).rule == "guard:protected-file"


@pytest.mark.parametrize(
    "line",
    [
        *("cat policy.toml", "git diff bide.toml", "grep -r x .git", "sed -n 1p policy.toml", "git config --get a.b"),
        *("git commit -m 'Edit policy.toml'", "cp drafts/notes.md .", "echo bide", "rm -r build"),
    ],
)
def test_a_command_that_only_reads_or_mentions_them_is_not(bench, line):
    assert bench.shell(line, **IN_THE_PROJECT).word == "none"


@pytest.mark.parametrize(
    "line", ["bide approve 1.1", ".venv/bin/bide ls", "uv run bide ls", "python3 -m bide ls", "sh -c 'ls; bide ls'"]
)
def test_running_bide_is_held(bench, line):
    assert bench.shell(line).rule == "guard:runs-bide"


@pytest.mark.parametrize(
    "line",
    ["ls 'open", "ls > $FILE", "ls > *.txt", "ls \ud800", "ls " + "a" * 100_000, "( " * 300 + "ls" + " )" * 300],
    ids=lambda line: ascii(line[:12]),
)
def test_a_line_that_bide_cannot_follow_is_held(bench, line):
    assert bench.shell(line).rule == "guard:unclear"


def test_a_guard_overrides_a_default_and_a_timeout(bench):
    bench.rules(defaults={"action": {"strength": "soft", "timeout": "1s", "on_timeout": "proceed"}})
    verdict = bench.shell("bide ls")
    assert (verdict.word, verdict.timeout) == ("hard", None)


def test_a_guard_leaves_a_stronger_rule_in_force(bench):
    bench.rules({"command": "bide *", "refuse": True})
    assert bench.shell("bide ls").word == "refuse"
