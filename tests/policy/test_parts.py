"""A signal is judged command by command and path by path."""

import pytest


@pytest.fixture(autouse=True)
def policy(bench):
    bench.rules(
        {"name": "look", "command": ["ls", "ls *", "cat", "cat *", "echo *"], "strength": "none"},
        {"name": "never", "command": "deploy*", "refuse": True},
        {"name": "secrets", "path": "secrets/**", "refuse": True},
        {"name": "docs", "on": "ready", "path": "docs/**", "strength": "none"},
    )


SHAPES = [
    *("ls && {}", "ls || {}", "{}; ls", "ls | {}", "ls |& {}", "ls & {}", "ls\n{}", "ls # note\n{}", "! {}"),
    *("echo $({})", "echo `{}`", 'echo "a $({})"', "echo ${{x:-$({})}}", "cat <({})", "ls > >({})"),
    *("(ls; {})", "{{ ls; {}; }}", "if ls; then {}; fi", "for f in a b; do {}; done", "while ls; do {}; done"),
    *("case a in a) {};; esac", "cat <<EOF\n$({})\nEOF", "cat <<EOF && {}\ntext\nEOF", "cat <<< $({})"),
]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_strongest_command_of_a_line_decides(bench, shape):
    assert [bench.shell(shape.format(command)).word for command in ("ls", "make", "deploy")] == [
        "none",
        "hard",
        "refuse",
    ]


@pytest.mark.parametrize(
    "line",
    [
        *("echo 'a; deploy'", 'echo "a && deploy"', "echo '$(deploy)'", r"echo a\; deploy", "ls # ; deploy"),
        *("cat <<'EOF'\n$(deploy)\nEOF", "ls \\\n  deploy", ""),
    ],
)
def test_text_that_the_shell_does_not_run_is_not_a_command(bench, line):
    assert bench.shell(line).word == "none"


@pytest.mark.parametrize("line", ["ls 2>&1", "ls > /dev/null", "ls >&2", "ls 2>&-", "cd src && ls", "cd a/b; ls"])
def test_plumbing_and_a_cd_within_the_workspace_are_not_parts(bench, line):
    assert bench.shell(line, workspace=None, workspace_kind="project").rule == "look"


@pytest.mark.parametrize("line", ["cd /srv && ls", "cd && ls", "cd - && ls", "cd $DIR && ls", "cd ~ && ls"])
def test_a_cd_that_may_leave_the_workspace_is_a_part(bench, line):
    assert bench.shell(line).word == "hard"


def test_starting_outside_the_workspace_counts_as_a_cd(bench):
    assert bench.act("shell", {"command": "ls", "cwd": "src"}).word == "none"
    assert bench.act("shell", {"command": "ls", "cwd": "/srv"}).word == "hard"


@pytest.mark.parametrize("operator", [">", ">>", "2>", "&>", "&>>", ">|"])
def test_a_redirect_is_an_edit_of_its_file(bench, operator):
    words = [bench.shell(f"ls {operator} {path}").word for path in ("out", "/srv/out", "secrets/key")]
    assert words == ["none", "hard", "refuse"]


@pytest.mark.parametrize(
    "line",
    [
        *("cd secrets && ls > key", "cd other; ls > secrets/key", "(cd other); ls > secrets/key"),
        *("ls > 'secrets'/key", "> secrets/key ls", "{ ls; } > secrets/key", "cat < secrets/key"),
        "cat <<EOF > secrets/key\ntext\nEOF",
    ],
)
def test_a_redirect_is_followed_to_every_file_that_it_may_mean(bench, line):
    assert bench.shell(line).rule == "secrets"


def test_words_after_a_redirect_belong_to_the_command(bench):
    bench.rules({"command": "git push", "strength": "none"})
    assert bench.shell("git push 2>/dev/null").word == "none"
    assert bench.shell("git push 2>/dev/null --mirror").word == "hard"


@pytest.mark.parametrize("line", ["LD_PRELOAD=x ls", "PATH=.; ls", "export PATH=.; ls"])
def test_setting_a_variable_is_not_covered_by_the_commands_rule(bench, line):
    assert bench.shell(line).word == "hard"


@pytest.mark.parametrize(
    "rest",
    ['ls "', "ls <> file", "for PATH in a; do ls; done", "\\ls", "ls \0", "; ".join(f"cd {c}" for c in "abcdefgh")],
)
def test_a_line_that_cannot_be_parsed_is_still_refused_for_what_can(bench, rest):
    assert bench.shell(f"ls\n{rest}\nls").rule == "guard:unclear"
    assert bench.shell(f"deploy\n{rest}").word == "refuse"


def test_every_path_of_a_result_must_pass(bench):
    assert bench.judge("ready", paths=["docs/a.md", "docs/b/c.md"]).word == "none"
    assert bench.judge("ready", paths=["docs/a.md", "src/a.py"]).word == "hard"
    assert bench.judge("ready").word == "hard"


def test_every_path_of_an_action_must_pass(bench):
    assert bench.act("edit", {"paths": ["a", "secrets/key"]}).word == "refuse"


def test_paths_are_resolved_before_they_are_matched(bench):
    (bench.workspace / "docs").mkdir()
    (bench.workspace / "docs" / "link").symlink_to("../secrets")
    for path in ("docs/../secrets/key", "./secrets//key", "docs/link/key", str(bench.workspace / "secrets/key")):
        assert bench.act("read", {"path": path}).rule == "secrets", path
    assert bench.judge("ready", paths=["docs/link/key"]).word == "hard"
    assert bench.judge("ready", paths=["docs/../src/a.py"]).word == "hard"


@pytest.mark.parametrize("pattern", ["**", "*", "../**", "link/**"])
def test_a_relative_pattern_never_matches_outside_the_workspace(bench, tmp_path, pattern):
    (bench.workspace / "link").symlink_to(tmp_path)
    bench.rules({"path": pattern, "strength": "none"})
    for path in ("../../../../a", "link/a", str(tmp_path / "a")):
        assert bench.act("edit", {"path": path}).word == "hard", path


def test_an_absolute_pattern_may_go_through_a_link(bench, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    bench.rules({"path": f"{tmp_path}/link/*", "refuse": True})
    assert bench.act("edit", {"path": f"{tmp_path}/real/a"}).word == "refuse"
