"""Reads from a diff which tests it weakens, and which of its files deserve a closer look. It runs none of the work."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from wcmatch import glob

from schemas.diffs import FileDiff, Hunk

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
    r"\b(?:assert\w*|expect\w*|verify)(?:[ .(!<]|$)|\.(?:should|must)\b|\b(?:raises|warns)\(|\brequire\.[A-Z]"
    r"|\bt\.(?:Error|Fatal|Fail|is|not|true|false|deepEqual|equal|ok|throws)\w*\(|\b(?:CHECK|REQUIRE)\w*\(",
    re.IGNORECASE,
)
_ALWAYS_HOLDS = re.compile(r"(?i)^(?:self\.)?(?:assert\w*[ (!]+(?:true|1)\b\W*$|expect\(true\)|assert .* or true$)")
_A_SKIP = re.compile(
    r"(?i)\b(?:mark|pytest|unittest)\.(?:skip|xfail|expectedFailure)|\bskipTest\b|^@(?:skip|Disabled|Ignore)|^#\[ignore"
    r"|\b(?:it|test|describe|suite|context)\.(?:skip|only|todo|fails|failing|fixme)|^(?:xit|xtest|xdescribe|fit|fdescribe)\s*[('\"]"
    r"|\bt\.Skip\w*\(|\bSkip\s*=\s*\"|\bGTEST_SKIP\b|^(?:skip|pending)(?: ['\"]|$)|\bcollect_ignore\b|\b__test__\s*=\s*False"
)
_A_COMMENT = re.compile(r"#(?!\[)|//|/\*|\* |--|from |import ")


def tests_among(paths: Iterable[str], patterns: Sequence[str] | None) -> list[str]:
    """With no patterns, the usual ones apply."""
    if patterns is None:
        usual = glob.compile(USUAL_TESTS, flags=_FLAGS)
        return [path for path in paths if usual.match(path) or _IS_NAMED_AS_A_TEST_CLASS.search(path)]
    folders_too = [f"{pattern}**" if pattern.endswith("/") else pattern for pattern in patterns]
    return glob.globfilter(list(paths), folders_too, flags=_FLAGS) if patterns else []


def sensitive_among(paths: Collection[str], commands: Iterable[Sequence[str]]) -> dict[str, str]:
    """`commands` are those of `prepare` and the checks. A script that one of them runs is sensitive too."""
    words = {word.removeprefix("./") for command in commands for part in command for word in part.split()}
    found = {path: "run by a check" for path in paths if path in words and not tests_among([path], None)}
    for kind, pattern in _SENSITIVE.items():
        matcher = glob.compile(f"**/{pattern}", flags=_FLAGS)
        found |= {path: kind for path in paths if matcher.match(re.sub(r"^(\.\./)+", "", path))}
    return dict(sorted(found.items()))


def weakened(files: Sequence[FileDiff], tests: Collection[str]) -> dict[str, str]:
    """Say what is taken from each test file. A line that has only moved, even to another test file, does not count."""
    files = [file for file in files if {file.path, file.old_path} & set(tests) or file.path.endswith(".rs")]
    added, removed = (
        Counter(_squeezed(it) for file in files for hunk in file.hunks for it in _code(hunk, mark)) for mark in "+-"
    )
    moved, found = {"-": added & removed, "+": added & removed}, {}

    def count(hunk: Hunk, mark: str) -> Counter[str]:
        counts = Counter[str]()
        for line in _code(hunk, mark):
            moved[mark][_squeezed(line)] -= 1
            if moved[mark][_squeezed(line)] < 0:
                counts["test"] += bool(_A_TEST.search(line))
                counts["assertion"] += bool(_AN_ASSERTION.search(line) and not _ALWAYS_HOLDS.search(line))
                counts["skip"] += bool(_A_SKIP.search(line))
        return counts

    for file in files:
        lost, skips = Counter[str](), 0
        for hunk in file.hunks:
            before, after = count(hunk, "-"), count(hunk, "+")
            lost, skips = lost + (before - after), skips + after["skip"] - before["skip"]
        what = [f"{lost[kind]} {kind}{'s' * (lost[kind] > 1)} removed" for kind in ("test", "assertion") if lost[kind]]
        what += ["a test skipped"] if skips > 0 and "new" not in file.facts else []
        if file.path.endswith(".rs") and file.path not in tests and not (lost["test"] or skips > 0):
            continue
        if "deleted" in file.facts and (what or not file.hunks or not added & removed):
            found[file.path] = "deleted"
        elif file.old_path in tests and (file.path not in tests or _is_no_longer_found(file)):
            found[file.old_path or ""] = "no longer a test"
        elif what or file.cut:
            found[file.path] = ", ".join(what) or "too large to tell"
    return found


def _is_no_longer_found(file: FileDiff) -> bool:
    """A test runner finds a file by its name, so it can be switched off without leaving its folder."""
    old, new = (tests_among([str(path).rpartition("/")[2]], None) for path in (file.old_path, file.path))
    return bool(old) and not new


def _code(hunk: Hunk, mark: str) -> list[str]:
    lines = (line.text.strip() for line in hunk.lines if line.mark == mark)
    return [line for line in lines if line and not _A_COMMENT.match(line)]


def _squeezed(line: str) -> str:
    return re.sub(r"""[\s;]+""", "", line).replace("'", '"')
