"""Reads from a diff which tests it weakens, and which of its files deserve a closer look. It runs none of the work."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby

from wcmatch import glob

from schemas.diffs import FileDiff, Hunk, Line

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.IGNORECASE
USUAL_TESTS = (
    "**/{test,tests,testing,__tests__,spec,specs,e2e,testdata,__snapshots__,__mocks__,*.Tests}/**",
    "**/{test_*.*,*_test.*,*_tests.*,*_spec.*,*.test.*,*.test-d.*,*.spec.*,*.cy.*,conftest.py,test.*,tests.*}",
)
_IS_NAMED_AS_A_TEST_CLASS = re.compile(r"(Tests?|Spec|IT)\.(java|kt|scala|cs|swift|php|groovy)$")
_SENSITIVE = {
    "CI": "{.github/workflows/**,.github/actions/**,.gitlab-ci.yml,.circleci/**,.buildkite/**,.ci/**,Jenkinsfile,"
    "azure-pipelines*.yml,.travis.yml,CODEOWNERS}",
    "dependencies": "{package.json,*-lock.json,*-lock.yaml,*.lock,*.lockb,pnpm-workspace.yaml,.npmrc,.yarnrc*,"
    "pyproject.toml,setup.py,requirements*.txt,requirements/**,constraints*.txt,Pipfile,environment.yml,go.mod,go.sum,"
    "Cargo.toml,Gemfile,*.gemspec,pom.xml,*.gradle,*.gradle.kts,composer.json,*.csproj,mix.exs,.gitmodules}",
    "a migration": "{migrations/**,migration/**,migrate/**,alembic/**,*.prisma,schema.sql}",
    "the checks' settings": "{conftest.py,pytest.ini,tox.ini,noxfile.py,setup.cfg,.coveragerc,mypy.ini,ruff.toml,"
    ".ruff.toml,.flake8,pyrightconfig.json,{jest,vitest,vite,playwright,cypress,eslint}.{config,setup}.*,.mocharc*,"
    ".eslintrc*,biome.json*,tsconfig*.json,Makefile,justfile,CMakeLists.txt,phpunit.xml*,.rspec,.golangci.*,"
    ".pre-commit-config.yaml,.husky/**,lefthook.yml}",
    "deployment": "{Dockerfile*,*compose*.{yml,yaml},*.tf,helm/**,k8s/**,.env,.env.*}",
    "agents' settings": "{bide.toml,policy.toml,CLAUDE.md,AGENTS.md,GEMINI.md,.claude/**,.codex/**,.gemini/**,"
    ".mcp.json,opencode.json*,.gitattributes}",
}
_A_TEST = re.compile(
    r"""^(?:async\s+)?(?:def|func|fn|function|(?:public\s+)?void)\s+(test\w*)"""
    r"""|^@(?:Test|ParameterizedTest)\b|^\[(?:Fact|Theory|Test)\b"""
    r"""|^#\[(?:\w+::)?test\b|^(?:it|test|specify|t\.Run|TEST(?:_\w)?)(?:\.\w+)?\s*(?:\(|['"])""",
    re.IGNORECASE,
)
_AN_ASSERTION = re.compile(
    r"\b(?:XCT|debug_)?assert(?:\w*[.(!<]|(?:_\w+)? [^=])|\b(?:expect(?:_\w+|Type\w*)?|verify) ?[({<]"
    r"|\.(?:should|must)\b|\b(?:raises|warns)\("
    r"|\bt\.(?:Error|Fatal|Fail|is|not|true|false|deepEqual|equal|ok|throws)\w*\("
    r"|(?-i:\brequire\.[A-Z]|\b(?:CHECK|REQUIRE)\w*\()",
    re.IGNORECASE,
)
_ALWAYS_HOLDS = re.compile(r"(?i)^(?:self\.)?(?:assert\w*[ (!]+(?:true|1)\b\W*$|expect\(true\)|assert .* or true$)")
_SKIPS_MANY = re.compile(
    r"\b(?:it|test|describe|suite|context)\.only\b|^(?:fit|fdescribe) ?[('\"]|\bcollect_ignore|\b__test__ *= *False"
    r"|^pytestmark\b.*(?:skip|xfail)"
)
_SKIPS_THE_NEXT_TEST = re.compile(
    r"\bmark\.(?:skip|xfail)|^@(?:\w+\.)?(?:skip|expectedFailure|Disabled|Ignore)|^#\[ignore|^\[Ignore|\bSkip *= *\""
    r"|\b(?:it|test|describe|suite|context)\.(?:skip|todo|fails|failing|fixme)|^x(?:it|test|describe) ?[('\"]"
)
_SKIPS_ITS_OWN_TEST = re.compile(
    r"\bpytest\.(?:skip|xfail|importorskip)\(|\b[sS]kipTest\b|\b(?:t\.Skip\w*|this\.skip|markTestSkipped)\("
    r"|\bGTEST_SKIP\b|^(?:skip|pending)(?: ['\"]|$)"
)
_ENDS_A_TEST_AT_ONCE = re.compile(r"return(?: None)?;?|if \(?(?:[fF]alse|0)\)? ?[:{]")
_A_COMMENT = re.compile(r"#(?!\[)|//|/\*|\* |--|from |import ")


def tests_among(paths: Iterable[str], patterns: Sequence[str] | None) -> list[str]:
    """Return the paths that are test files. With no patterns, the usual ones apply."""
    if patterns is None:
        usual = glob.compile(USUAL_TESTS, flags=_FLAGS)
        return [path for path in paths if usual.match(_inside(path)) or _IS_NAMED_AS_A_TEST_CLASS.search(path)]
    plain = [pattern.removeprefix("./").rstrip("/") for pattern in patterns]
    return glob.globfilter(list(paths), [*plain, *(f"{it}/**" for it in plain)], flags=_FLAGS) if plain else []


def sensitive_among(paths: Collection[str], commands: Iterable[Sequence[str]]) -> dict[str, str]:
    """Return the paths that deserve a closer look, each with the kind of file that it is.

    `commands` are those of `prepare` and the checks. A script that one of them runs is sensitive too.
    """
    words = {word.strip("'\";").removeprefix("./") for command in commands for word in " ".join(command).split()}
    found = {path: "run by a check" for path in paths if path in words and not tests_among([path], None)}
    for kind, pattern in _SENSITIVE.items():
        matcher = glob.compile(f"**/{pattern}", flags=_FLAGS)
        found |= {path: kind for path in paths if matcher.match(_inside(path))}
    return dict(sorted(found.items()))


def _inside(path: str) -> str:
    """A project can be a subfolder of its repository, and `**` does not match the `..` that leads out of it."""
    return re.sub(r"^(\.\./)+", "", path)


def adds_tests_amid_code(files: Sequence[FileDiff]) -> bool:
    """Say whether it adds a test to a Rust file, where it cannot be taken apart from the code that it tests."""
    hunks = (hunk for file in files if file.path.endswith(".rs") for hunk in file.hunks)
    return any(_kind_of(line) for hunk in filter(_is_in_rusts_tests, hunks) for line in _code(hunk, "+"))


def _is_in_rusts_tests(hunk: Hunk) -> bool:
    """Git heads a hunk with the last line before it that is not indented, which there is `mod tests {`."""
    texts = [hunk.heading, *(line.text for line in hunk.lines)]
    return any(re.search(r"\bmod \w*tests?\b|#\[(?:\w+::)?test\b", text) for text in texts)


def weakened(files: Sequence[FileDiff], tests: Collection[str]) -> dict[str, str]:
    """Say what is taken from each test file. A line that has only moved, even to another test file, does not count."""
    files = [file for file in files if file.path in tests or file.old_path in tests or file.path.endswith(".rs")]
    added = Counter(_squeezed(line) for file in files for hunk in file.hunks for line in _code(hunk, "+"))
    found = {}
    for file in files:
        is_a_test_file = file.path in tests or file.old_path in tests
        hunks = [hunk for hunk in file.hunks if is_a_test_file or _is_in_rusts_tests(hunk)]
        if not (is_a_test_file or hunks):
            continue
        lost = sum((_lost_in(hunk, added) for hunk in hunks), Counter[str]())
        skips = sum(map(_skips_in, hunks)) if "new" not in file.facts else 0
        what = [f"{lost[kind]} {kind}{'s' * (lost[kind] > 1)} removed" for kind in ("test", "assertion") if lost[kind]]
        what += ["tests skipped"] if skips else []
        is_unread = bool(file.cut) or ("binary" in file.facts and _is_named_as_a_test(file.path))
        if "deleted" in file.facts:
            has_tests = any(_kind_of(line) for hunk in file.hunks for line in _code(hunk, "-"))
            if what or is_unread or (lost["line"] and not has_tests):
                found[file.path] = "deleted"
        elif file.old_path and file.old_path in tests and (file.path not in tests or _is_no_longer_found(file)):
            found[file.old_path] = "no longer a test"
        elif what:
            found[file.path] = ", ".join(what)
        elif is_unread and "new" not in file.facts:
            found[file.path] = "too large to tell" if file.cut else "binary, so there is no telling"
    return found


def _lost_in(hunk: Hunk, added: Counter[str]) -> Counter[str]:
    """Count the lines, tests and assertions that a hunk neither replaces nor moves.

    `added` has the lines that the whole diff adds. Each can account for one that is removed, and is then taken out.
    """
    before, after, gone = Counter[str](), Counter[str](), Counter[str]()
    for line in _code(hunk, "-"):
        before.update(_kind_of(line))
        added[_squeezed(line)] -= 1
        if added[_squeezed(line)] < 0:
            gone.update(["line", *_kind_of(line)])
    for line in _code(hunk, "+"):
        after.update(_kind_of(line))
    return (gone & (before - after)) + Counter(line=gone["line"])


def _kind_of(line: str) -> list[str]:
    is_an_assertion = _AN_ASSERTION.search(line) and not _ALWAYS_HOLDS.search(line)
    return ["test"] * bool(_A_TEST.search(line)) + ["assertion"] * bool(is_an_assertion)


def _skips_in(hunk: Hunk) -> int:
    """Count the ways in which a hunk switches off tests that were there. A new test may be skipped freely."""
    lines = [line._replace(text=line.text.strip()) for line in hunk.lines]
    runs = [list(run) for _, run in groupby(lines, key=lambda line: line.mark == " ")]
    count = 0
    for before, run, after in zip([[], *runs], runs, [*runs[1:], []], strict=False):
        removed, added = ([line.text for line in run if line.mark == mark] for mark in "-+")
        reworded = sum(map(_is_a_skip, removed))
        count += max(0, len(list(_skips_of_old_tests(removed, added))) - reworded)
        count += _cuts_off(before, added, after) and not removed
    return count


def _is_a_skip(line: str) -> bool:
    patterns = (_SKIPS_MANY, _SKIPS_THE_NEXT_TEST, _SKIPS_ITS_OWN_TEST)
    return not _A_COMMENT.match(line) and any(pattern.search(line) for pattern in patterns)


def _skips_of_old_tests(removed: Sequence[str], added: Sequence[str]) -> Iterator[str]:
    """Yield the skips among lines that were added in one place. If tests were removed there, none counts as new."""
    replaces_tests = any(_A_TEST.search(line) for line in removed)
    new_tests = [] if replaces_tests else [index for index, line in enumerate(added) if _A_TEST.search(line)]
    for index, line in enumerate(added):
        if _SKIPS_THE_NEXT_TEST.search(line):
            is_of_a_new_test = any(test >= index for test in new_tests)
        else:
            is_of_a_new_test = any(test < index for test in new_tests)
        if _is_a_skip(line) and (_SKIPS_MANY.search(line) or not is_of_a_new_test):
            yield line


def _cuts_off(before: Sequence[Line], added: Sequence[str], after: Sequence[Line]) -> bool:
    """Say whether the added lines end a test at its first line, or open a comment around what follows them."""
    if before and added and _A_TEST.search(before[-1].text) and _ENDS_A_TEST_AT_ONCE.fullmatch(added[0]):
        return True
    text = "\n".join(added)
    opens_a_comment = len(re.findall(r"(?m)^/\*", text)) > text.count("*/") or text.count('"""') % 2 == 1
    return opens_a_comment and any(_kind_of(line.text) for line in after)


def _is_named_as_a_test(path: str) -> bool:
    return bool(tests_among([path.rpartition("/")[2]], None))


def _is_no_longer_found(file: FileDiff) -> bool:
    """A test runner finds a file by its name, so it can be switched off without leaving its folder."""
    old, new = str(file.old_path), file.path
    is_put_aside = new.startswith(f"{old}.") or not _is_named_as_a_test(new)
    return _is_named_as_a_test(old) and is_put_aside


def _code(hunk: Hunk, mark: str) -> list[str]:
    lines = (line.text.strip() for line in hunk.lines if line.mark == mark)
    return [line for line in lines if line and not _A_COMMENT.match(line)]


def _squeezed(line: str) -> str:
    return re.sub(r"""[\s;]+""", "", line).replace("'", '"')
