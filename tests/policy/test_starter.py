"""The policy that `bide init` writes."""

import pytest

from orchestrator.setup.project import TEMPLATES


@pytest.fixture(autouse=True)
def unattended(bench):
    bench.use("".join((TEMPLATES / "starter" / name).read_text() for name in ("policy.toml", "unattended.toml")))


@pytest.mark.parametrize(("flags", "strength"), [([], "hard"), (["--unattended"], "none")])
def test_init_lets_tests_run_unattended_only_when_told_to(project, flags, strength):
    project.bide("init", *flags)
    assert project.json("policy", "check")["ok"]
    assert project.json("policy", "eval", "--command", "pytest -q")["strength"] == strength


@pytest.mark.parametrize("line", ["git stash", "git stash pop", "git -C src stash -u", "git stash list; git stash"])
def test_git_stash_is_refused_with_the_reason(bench, line):
    verdict = bench.shell(line)
    assert verdict.refuse
    assert "Every worktree shares one stash" in verdict.reason


@pytest.mark.parametrize("rest", ["--force", "-f", "origin main -f", "-uf origin x", "origin +main"])
def test_a_forced_push_is_refused(bench, rest):
    assert bench.shell(f"git push {rest}").refuse


@pytest.mark.parametrize(
    "line",
    [
        *("uv run pytest -x 2>&1 | tail -5", "git status --short && git diff", "find . -name '*.py' | wc -l"),
        *("rg TODO src", "sed -n '10,20p' src/app.py", "sed -n 3p a.py", "cat a.py | sed -n '1,$p'"),
    ],
)
def test_tests_and_reading_run_unattended(bench, line):
    assert bench.shell(line).word == "none"


@pytest.mark.parametrize(
    "line",
    [
        *("git stash list", "git push origin fix-foo", "git push --follow-tags", "git branch -D x", "sort -o a b"),
        *("git log --output=x", "find . -delete", "rg --pre x a", "rg --hostname-bin=x a", "echo x > /srv/a"),
        *("sed -n 1p -i a", "sed -n '1p' -e 'w b' a", "sed -n 1p -f script a", "sed -n '1e date;p' a"),
        *("sed -n '1e date;p'", "sed -n '1p'';w b' a"),
    ],
)
def test_what_may_write_or_run_something_else_asks(bench, line):
    assert bench.shell(line).word == "hard"
