"""Which signals a rule matches."""

import pytest

ALLOW, HOLD = {"name": "it", "strength": "none"}, {"name": "it", "strength": "hard"}


def test_on_names_one_signal_or_several(bench):
    bench.rules(HOLD | {"on": ["submit", "ready"]})
    assert [bench.judge(on).rule for on in ("submit", "ready", "blocked")] == ["it", "it", "default"]


@pytest.mark.parametrize(
    ("condition", "meets", "misses"),
    [
        ({"executor": "claude*"}, {"executor": "claude-2"}, {"executor": "codex"}),
        ({"executor": ["a", "b"]}, {"executor": "b"}, {}),
        ({"label": "docs"}, {"labels": ["urgent", "Docs"]}, {"labels": ["urgent"]}),
        ({"label": "*"}, {"labels": ["any"]}, {}),
        ({"tool": "mcp_*"}, {"tool": "mcp_search"}, {"tool": "search"}),
        ({"args": {"url": "https://docs.*"}}, {"args": {"url": "https://docs.x/a/b"}}, {"args": {"url": "ftp://x"}}),
        ({"args": {"env": ["dev", "test"]}}, {"args": {"env": "test"}}, {"args": {}}),
        ({"args": {"dry": True}}, {"args": {"dry": True}}, {"args": {"dry": 1}}),
        ({"args": {"n": 1}}, {"args": {"n": 1.0}}, {"args": {"n": True}}),
        ({"args": {"n": {"lt": 50}}}, {"args": {"n": 49.5}}, {"args": {"n": 50}}),
        ({"args": {"n": {"le": 50}}}, {"args": {"n": 50}}, {"args": {"n": 51}}),
        ({"args": {"n": {"gt": 0}}}, {"args": {"n": 10**400}}, {"args": {"n": 0}}),
        ({"args": {"n": {"ge": 0, "lt": 5}}}, {"args": {"n": 0}}, {"args": {"n": 5}}),
        ({"min_lines": 10}, {"lines": 10}, {"lines": 9}),
        ({"max_lines": 10}, {"lines": 10}, {"lines": 11}),
        ({"max_lines": 10}, {"lines": 0}, {}),
        ({"unless": {"label": "prod"}}, {"labels": ["dev"]}, {"labels": ["dev", "prod"]}),
        (
            {"unless": {"label": "prod", "executor": "a"}},
            {"labels": ["prod"], "executor": "b"},
            {"labels": ["prod"], "executor": "a"},
        ),
        ({"label": "docs", "executor": "a"}, {"labels": ["docs"], "executor": "a"}, {"labels": ["docs"]}),
    ],
    ids=str,
)
def test_a_rule_matches_only_where_its_conditions_hold(bench, condition, meets, misses):
    bench.rules(ALLOW | condition)
    assert bench.judge("action", **{"tool": "pay"} | meets).rule == "it"
    assert bench.judge("action", **{"tool": "pay"} | misses).rule == "default"


@pytest.mark.parametrize(
    "args", [{}, *({"n": n} for n in ("5", None, True, [5], float("nan"), float("-inf")))], ids=str
)
def test_what_is_not_a_number_never_lets_through_and_always_holds(bench, args):
    small = {"args": {"n": {"lt": 50}}}
    for rule, winner in [
        (ALLOW | small, "default"),
        (HOLD | small, "it"),
        (ALLOW | {"unless": small}, "default"),
        (HOLD | {"unless": small}, "it"),
    ]:
        bench.rules(rule)
        assert bench.act("pay", args).rule == winner, rule


def test_an_edit_of_unknown_size_is_held_by_a_rule_on_size(bench):
    bench.rules(HOLD | {"min_lines": 100})
    assert bench.act("edit", {"path": "a"}).rule == "it"
    assert bench.act("edit", {"path": "a"}, lines=3).word == "none"


@pytest.mark.parametrize(
    ("pattern", "line", "matches"),
    [
        ("git diff *", "git diff src/a/b.py", True),
        ("git diff *", "git diff", False),
        ("pytest", "pytest -x", False),
        ("pytest", "PYTEST", False),
        ("git status", "git   status", True),
        ("make [ab]", "make b", True),
    ],
)
def test_a_command_pattern_covers_the_whole_command_slashes_included(bench, pattern, line, matches):
    bench.rules(ALLOW | {"command": pattern})
    assert (bench.shell(line).rule == "it") is matches


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("docs/*", "docs/a.md", True),
        ("docs/*", "docs/deep/a.md", False),
        ("docs/**", "docs/deep/.hidden", True),
        ("docs/", "docs/deep/a.md", True),
        ("./docs/*", "docs/a.md", True),
        ("*.md", "docs/a.md", False),
        ("**/*.md", "a.md", True),
        ("/srv/site/*", "/srv/site/a", True),
        ("/srv/site/", "/srv/site/deep/a", True),
        ("~/notes/*", "~/notes/a", True),
    ],
)
def test_a_star_in_a_path_stops_at_a_slash(bench, pattern, path, matches):
    bench.rules(ALLOW | {"path": pattern})
    assert (bench.act("edit", {"path": path}).rule == "it") is matches


def test_holding_the_files_in_a_folder_holds_the_folder(bench):
    bench.rules(HOLD | {"path": "migrations/**"})
    assert bench.act("delete", {"path": "migrations"}).rule == "it"
    assert bench.act("delete", {"path": "migrations.txt"}).word == "none"


def test_keys_and_words_may_be_in_any_case(bench):
    bench.use('[[rule]]\nName = "it"\nON = "Ready"\nmax-lines = 5\nStrength = "NOTIFY"')
    assert bench.judge("ready", lines=5).word == "notify"
