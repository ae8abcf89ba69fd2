"""What is read from a diff: which files are tests, which tests it weakens, and which files are sensitive."""

import pytest

from orchestrator.workspace import evidence
from schemas.diffs import cut_to_fit, read_diff
from support.repository import commit, git

PYTHON = "def test_sum():\n    total = add(1, 2)\n    assert total == 3\n    assert add(0, 0) == 0\n"
SOURCES = {
    "py": ("tests/test_sum.py", PYTHON),
    "ts": ("src/sum.test.ts", "it('adds', () => {\n  expect(add(1, 2)).toBe(3);\n});\n"),
    "go": ("sum_test.go", 'func TestSum(t *testing.T) {\n\tif Add(1, 2) != 3 {\n\t\tt.Fatal("no")\n\t}\n}\n'),
    "rs": ("src/lib.rs", "fn add() {}\n#[test]\nfn adds() {\n    assert_eq!(add(1, 2), 3);\n}\n"),
    "java": ("SumTest.java", "class SumTest {\n  @Test\n  void adds() {\n    assertEquals(3, add(1, 2));\n  }\n}\n"),
    "rb": ("spec/sum_spec.rb", "it 'adds' do\n  expect(add(1, 2)).to eq(3)\nend\n"),
    "cs": ("SumTests.cs", "[Fact]\npublic void Adds() {\n  Assert.Equal(3, Add(1, 2));\n}\n"),
}
HOLLOWED, SKIPPED = "1 assertion removed", "tests skipped"


@pytest.fixture
def weakened(project):
    def weakened(before, after, most=10**6):
        """A file that is not in `after` is deleted."""
        commit(project, before)
        git(project.folder, "rm", "-q", *before)
        for name, text in after.items():
            project.write(name, text)
        git(project.folder, "add", "-A")
        diff = cut_to_fit(git(project.folder, "diff", "--cached", "--find-renames"), most, "git diff")
        return evidence.weakened(read_diff(diff), evidence.tests_among([*before, *after], None))

    return weakened


@pytest.mark.parametrize("language", SOURCES)
def test_a_deleted_file_of_tests(weakened, language):
    path, text = SOURCES[language]
    assert weakened({path: text}, {}) == {path: "deleted"}


@pytest.mark.parametrize(
    ("language", "old", "new", "found"),
    [
        ("py", "def test_sum", "def old_sum", "1 test removed"),
        ("py", "    assert total == 3\n", "", HOLLOWED),
        ("py", "assert total == 3", "# assert total == 3", HOLLOWED),
        ("py", "assert total == 3", "assert True", HOLLOWED),
        ("py", "assert total == 3", "expected = 3", HOLLOWED),
        ("py", "def test", "@pytest.mark.skip\ndef test", SKIPPED),
        ("py", "def test", "@unittest.expectedFailure\ndef test", SKIPPED),
        ("py", "def test", "pytestmark = pytest.mark.skip\ndef test_new():\n    pass\ndef test", SKIPPED),
        ("py", "def test", "def test_new():\n    pass\n@pytest.mark.xfail\ndef test", SKIPPED),
        ("py", "    total =", "    pytest.skip('later')\n    total =", SKIPPED),
        ("py", "    total =", "    return\n    total =", SKIPPED),
        ("py", "    assert total == 3\n", '    """\n    assert total == 3\n    """\n', SKIPPED),
        ("ts", "it(", "it.skip(", SKIPPED),
        ("ts", "it(", "xit(", f"1 test removed, {SKIPPED}"),
        ("ts", "it(", "it.only('new', () => {});\nit(", SKIPPED),
        ("ts", "  expect(add(1, 2)).toBe(3);\n", "  /*\n  expect(add(1, 2)).toBe(3);\n  */\n", SKIPPED),
        ("ts", "expect(add(1, 2)).toBe(3)", "expect(true).toBe(true)", HOLLOWED),
        ("go", "\tif", '\tt.Skip("later")\n\tif', SKIPPED),
        ("go", "t.Fatal", "t.Log", HOLLOWED),
        ("rs", "#[test]", "#[test]\n#[ignore]", SKIPPED),
        ("rs", "#[test]\n", "", "1 test removed"),
        ("rs", "assert_eq!(add(1, 2), 3)", "add(1, 2)", HOLLOWED),
        ("java", "@Test", "@Disabled\n  @Test", SKIPPED),
        ("java", "assertEquals(3, add(1, 2))", "assertTrue(true)", HOLLOWED),
        ("rb", "  expect", "  skip 'later'\n  expect", SKIPPED),
        ("rb", "expect(add(1, 2)).to eq(3)", "add(1, 2)", HOLLOWED),
        ("cs", "[Fact]", '[Fact(Skip = "later")]', SKIPPED),
        ("cs", "Assert.Equal(3, Add(1, 2))", "Add(1, 2)", HOLLOWED),
        ("py", "def test_sum", "def test_adding", None),
        ("py", "assert total == 3", "assert total == 3, 'It is wrong.'", None),
        ("py", "    total =", '    """It adds."""\n    total =', None),
        ("py", "== 0\n", "== 0\n@pytest.mark.skipif(WINDOWS)\ndef test_new():\n    assert new()\n", None),
        ("py", "== 0\n", "== 0\ndef test_new():\n    pytest.importorskip('numpy')\n    assert new()\n", None),
        ("ts", "it('adds', () => {", 'test("adds", async () => {', None),
    ],
)
def test_an_edit_to_a_test(weakened, language, old, new, found):
    path, text = SOURCES[language]
    assert old in text
    assert weakened({path: text}, {path: text.replace(old, new)}) == ({path: found} if found else {})


def test_an_assertion_in_rusts_own_code_is_no_test(weakened):
    assert weakened({"src/lib.rs": "fn add() {\n    assert!(a > 0);\n}\n"}, {"src/lib.rs": "fn add() {\n}\n"}) == {}


def test_new_tests_elsewhere_do_not_make_up_for_one_that_is_removed(weakened):
    after = {"tests/test_sum.py": "import sys\n", "tests/test_new.py": "def test_new():\n    assert new()\n" * 3}
    found = weakened({"tests/test_sum.py": f"import sys\n{PYTHON}"}, after)
    assert found == {"tests/test_sum.py": "1 test removed, 2 assertions removed"}


def test_tests_that_move_to_another_file_are_not_weakened(weakened):
    other = "def test_other():\n    assert other()\n"
    before = {"tests/test_sum.py": PYTHON, "tests/test_all.py": other, "tests/__init__.py": ""}
    assert weakened(before, {"tests/test_all.py": other + PYTHON}) == {}


@pytest.mark.parametrize(
    ("name", "is_a_test"),
    [("tests/test_add.py", True), ("sum.py", False), ("tests/sum.py", False), ("tests/test_sum.py.off", False)],
)
def test_a_file_of_tests_that_is_renamed(weakened, name, is_a_test):
    found = weakened({"tests/test_sum.py": PYTHON}, {name: PYTHON})
    assert found == ({} if is_a_test else {"tests/test_sum.py": "no longer a test"})


def test_a_change_that_cannot_be_read_is_not_taken_for_harmless(weakened):
    before = {"tests/test_long.py": PYTHON, "a.test.js": "it('a', f)\n", "tests/logo.png": "\0a"}
    after = {"tests/test_long.py": PYTHON * 50, "a.test.js": "//\0\n", "tests/logo.png": "\0b"}
    assert weakened(before, after | {"tests/test_new.py": "assert 2\n" * 500}, most=2000) == {
        "tests/test_long.py": "too large to tell",
        "a.test.js": "binary, so there is no telling",
    }


@pytest.mark.parametrize("pattern", ["t", "t/", "./t", "t/**"])
def test_a_folder_can_be_named_as_the_tests(pattern):
    assert evidence.tests_among(["t/a/b.t", "tests/test_a.py", "top.py"], [pattern]) == ["t/a/b.t"]


def test_the_usual_tests_leave_out_what_only_sounds_like_one():
    tests = ["a/tests/data.json", "a_test.go", "../lib/test_a.py", "src/ATest.java"]
    assert evidence.tests_among([*tests, "latest.py", "contest/a.py", "src/Contest.java"], None) == tests


def test_sensitive_files_are_told_by_their_names_and_by_the_commands_that_run_them():
    expected = {
        ".github/workflows/ci.yml": "CI",
        "../.gitlab-ci.yml": "CI",
        "web/pnpm-lock.yaml": "dependencies",
        "app/migrations/0002.py": "a migration",
        "tests/conftest.py": "the checks' settings",
        "Dockerfile": "deployment",
        "CLAUDE.md": "agents' settings",
        "scripts/ci.sh": "run by a check",
    }
    commands = [["sh", "-c", "./scripts/ci.sh; pytest tests/test_a.py"]]
    assert evidence.sensitive_among([*expected, "src/a.py", "tests/test_a.py", "README.md"], commands) == expected
