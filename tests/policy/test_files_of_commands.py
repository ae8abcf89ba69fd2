"""Without a sandbox, the files that a command names are judged as well as the command."""

import pytest

from orchestrator.setup.project import TEMPLATES

IN_THE_PROJECT = {"workspace": None, "workspace_kind": "project"}
UNATTENDED = "".join((TEMPLATES / "starter" / name).read_text() for name in ("policy.toml", "unattended.toml"))


@pytest.fixture(autouse=True)
def files(bench, tmp_path):
    for name in ("src/keys/a.pem", "docs/a.md", "a.txt"):
        (bench.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (bench.workspace / name).touch()
    (bench.workspace / "out").symlink_to(tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        *("mkdir -p a/b c", "rm -rf build src", "rm -- -odd", "rm *.txt", "touch new", "mv a.txt docs", "cp -r src b"),
        *("cd docs && rm ../a.txt", "mkdir x && cp a.txt docs/a.md x/"),
    ],
)
def test_changing_the_workspaces_files_is_an_edit(bench, line):
    assert (bench.shell(line).word, bench.shell(line, **IN_THE_PROJECT).word) == ("none", "hard")


@pytest.mark.parametrize(
    "line",
    [
        *("rm /srv/a", "rm ../2/a", "rm -rf .", "rm out/a", "rm -r */*", "rm $FILE", "rm ~/a", "rm .git", "rm -r .*"),
        *("cp /etc/passwd .", "cp a.txt /srv", "cp -t /srv a.txt", "mv a.txt out/", "cp -r src/. .", "cp -s a.txt b"),
        *("touch bide.toml", "sudo rm a.txt", "./rm a.txt", "X=1 rm a.txt", "cd /srv && rm a", "rm {a,/srv/b}"),
    ],
)
def test_anything_more_than_that_still_waits(bench, tmp_path, line):
    (tmp_path / "theirs").touch()
    assert bench.shell(line).word == "hard"


def test_rules_for_edits_apply_to_those_commands(bench):
    bench.rules(
        {"tool": ["edit", "delete"], "path": "**/*.pem", "refuse": True}, {"path": "docs/**", "strength": "none"}
    )
    for line in ("rm src/keys/a.pem", "rm -r src", "mv src old", "cp a.txt b.pem", "sudo rm src/keys/*"):
        assert bench.shell(line).word == "refuse", line
    assert bench.shell("rm -r docs").word == bench.shell("touch docs/b.md", **IN_THE_PROJECT).word == "none"


def test_rules_for_those_commands_keep_their_effect(bench):
    bench.rules({"command": "rm *", "strength": "hard"}, {"command": "mkdir *", "strength": "none"})
    assert (bench.shell("rm a.txt").word, bench.shell("mkdir a", **IN_THE_PROJECT).word) == ("hard", "none")


@pytest.mark.parametrize(
    "line",
    [
        *("cat /srv/key", "cat ~/.ssh/id_rsa", "cat $HOME/.netrc", "cat out/key", "cat a.txt ../../bide.db", "ls ~"),
        *(
            "grep -r KEY /srv",
            "grep -e KEY /srv/a",
            "grep -A 3 -rn KEY -- /srv",
            "grep -f/srv/key a.txt",
            "cat < /srv/a",
        ),
        *("grep --file=/srv/key a.txt", "head -n 3 /srv/*", "tail -f /srv/a", "rg KEY ..", "sed -n 1p /srv/a"),
        *("find /srv -name x", "diff a.txt /srv/a", "git diff --no-index a.txt /srv/a", "cat < $FILE", "wc -l /srv/a"),
        *("git add -f .env", "git add --force .env", "git add -Af", "git add . -f", "pytest --basetemp=/srv"),
        *("python -m pytest --basetemp ~/work", "uv run pytest --junitxml=/srv/a", "pytest --basetemp=$HOME"),
    ],
)
def test_an_allowed_command_waits_when_it_reaches_outside(bench, line):
    bench.use(UNATTENDED)
    assert bench.shell(line, workspace_kind="worktree").word == "hard"


@pytest.mark.parametrize(
    "line",
    [
        *("cat a.txt docs/*.md", "grep -rn /api/ src", "grep -A 5 -e /api/ a.txt", "grep 'end$' a.txt", "cat < a.txt"),
        *("cat /dev/null -", "git add -A", "git add -- -f", "pytest --basetemp=tmp", "git diff main..HEAD", "ls"),
    ],
)
def test_it_does_not_when_it_stays_inside(bench, line):
    bench.use(UNATTENDED)
    assert bench.shell(line, workspace_kind="worktree").word == "none"


def test_a_rule_that_spells_out_the_place_or_allows_everything_covers_it(bench):
    bench.rules({"command": ["cat /var/log/*", "git add -f *", "head *"], "strength": "none"})
    assert [bench.shell(line).word for line in ("cat /var/log/a", "git add -f a")] == ["none"] * 2
    assert [bench.shell(f"cat /var/log/{rest}").word for rest in ("a /srv/key", "../../srv/key")] == ["hard"] * 2
    for rules in ([{"tool": "shell"}], [{"command": "*"}], [{"command": "cat *"}, {"tool": "read", "path": "/srv/**"}]):
        bench.rules(*(rule | {"strength": "none"} for rule in rules))
        assert bench.shell("cat /srv/a").word == "none"


@pytest.mark.parametrize("branch", ["c++-fix", "a+b", "my--force-fix"])
def test_a_branchs_name_does_not_make_a_push_forced(bench, branch):
    bench.use(UNATTENDED)
    assert bench.shell(f"git push origin {branch}").word == "hard"
    assert bench.shell(f"git push origin '+{branch}'").word == "refuse"


def test_only_a_path_that_holds_ignores_letter_case(bench):
    bench.rules({"path": "Secrets/**", "refuse": True}, {"on": "ready", "path": "docs/**", "strength": "none"})
    assert {bench.act("edit", {"path": path}).word for path in ("secrets/a", "SECRETS/a")} == {"refuse"}
    assert bench.judge("ready", paths=["DOCS/a.md"]).word == "hard"
