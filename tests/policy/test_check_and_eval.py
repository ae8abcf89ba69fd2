"""`bide policy check` and `bide policy eval`."""

import pytest

POLICY = """
[[rule]]
name = "git"
on = "action"
command = "git *"
strength = "none"

[[rule]]
name = "no-push"
on = "action"
command = "git push*"
refuse = true
reason = "Open a pull request."

[[rule]]
name = "small-refunds"
on = "action"
label = "support"
args.amount = { lt = 50 }
strength = "notify"

[[example]]
on = "action"
command = "git status"
expect = "none"
"""


@pytest.fixture(autouse=True)
def policy(project):
    project.flow("async def run(job): ...")
    project.write("policy.toml", POLICY)


def test_check_passes_a_file_as_windows_saves_it(project):
    (project / "policy.toml").write_bytes(POLICY.replace("\n", "\r\n").encode("utf-8-sig"))
    assert "3 rules; 1 of 1 examples pass" in project.bide("policy", "check").out


def test_check_exits_1_and_names_the_example_that_differs(project):
    project.write("new.toml", POLICY + '[[example]]\non = "action"\ncommand = "git push"\nexpect = "hard"')
    out = project.bide("policy", "check", "new.toml", status=1).out
    assert "Example 2 (git push) expects hard, and gets refuse (no-push)" in out
    checked = project.json("policy", "check", "new.toml", status=1)
    assert (checked["ok"], [example["passed"] for example in checked["examples"]]) == (False, [True, False])


def test_check_reads_the_file_and_not_the_last_good_policy(project):
    project.bide("run", "--until-idle")
    project.write("policy.toml", POLICY.replace("refuse =", "refuze ="))
    refusal = project.refusal("policy", "check")
    assert refusal["code"] == "invalid_config"
    assert refusal["message"].startswith("policy.toml: rule 'no-push': unknown key 'refuze'")


def test_eval_shows_the_winner_and_then_what_matched_each_part(project):
    assert project.bide("policy", "eval", "--command", "git push && sudo bide ls").out.splitlines() == [
        "refuse (no-push) Open a pull request.",
        "  shell git push",
        "    none (git)",
        "    refuse (no-push)",
        "  shell sudo bide ls",
        "    hard (default)",
        "  at least hard (guard:runs-bide) It runs bide itself.",
    ]


def test_flags_and_json_spell_the_same_signal(project):
    written = '{"on": "action", "tool": "refund", "labels": ["support"], "args": {"amount": 20}}'
    verdict = project.json("policy", "eval", "--signal", written)
    assert verdict == project.json("policy", "eval", "--tool", "refund", "--label", "support", "--arg", "amount=20")
    assert [verdict[key] for key in ("strength", "refuse", "rule", "reason")] == ["notify", False, "small-refunds", ""]


def test_the_workspace_is_the_project_unless_an_executor_is_named(project):
    edit = ("policy", "eval", "--tool", "edit", "--path", "a.py")
    assert project.json(*edit)["strength"] == "hard"
    assert project.json(*edit, "--executor", "flow")["strength"] == "none"


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--signal", "{"], "invalid_input"),
        (["--on", "acton"], "invalid_input"),
        (["--on", "ready", "--ticket", "9"], "not_found"),
    ],
)
def test_eval_refuses_a_signal_that_makes_no_sense(project, flags, code):
    assert project.refusal("policy", "eval", *flags)["code"] == code


def test_an_argument_needs_a_value(project):
    assert "NAME=VALUE" in project.bide("policy", "eval", "--tool", "refund", "--arg", "amount", status=2).err
