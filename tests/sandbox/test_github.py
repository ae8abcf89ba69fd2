"""The real `gh` and git read the project's repository from a sandbox, which never has the token."""

import io
import json
import os
import zipfile
from contextlib import closing

import httpx2
import pytest

from orchestrator.sandbox.outside.github.reads import is_an_own_read, read_query
from support.agents import require
from support.github_api import GitHubApi
from support.project import only
from support.repository import git
from support.services import SERVICES, Emulate

SOURCE = '[sources.hub]\nkind = "github"\nrepository = "owner/app"\nurl = "{}"\ntoken_env = "BIDE_SOURCE_HUB"'


@pytest.fixture(scope="module")
def emulate():
    with closing(Emulate("github")) as server:
        with httpx2.Client(base_url=server.url, headers={"Authorization": "token owner"}, trust_env=False) as client:
            for name in ("app", "secret"):
                client.post("/user/repos", json={"name": name, "private": True}).raise_for_status()
                client.post(f"/repos/owner/{name}/issues", json={"title": f"In {name}"}).raise_for_status()
        yield server


@pytest.fixture
def hub(box, project, emulate, tmp_path):
    require((SERVICES / "bin/gh").exists(), "gh", "make services")
    git(tmp_path, "clone", "-q", "--bare", project.folder, "remote.git")
    git(project.folder, "remote", "add", "origin", tmp_path / "remote.git")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/gh").symlink_to((SERVICES / "bin/gh").resolve())
    project.env |= {"BIDE_SOURCE_HUB": "owner", "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    with closing(GitHubApi(emulate)) as api:
        api.table = SOURCE.format(api.url)
        api.sandbox = f'{{ read = "{SERVICES.resolve()}/bin/gh" }}'
        api.output = lambda script: box.output(script, api.table, sandbox=api.sandbox)
        api.run = lambda script: box.run(script, api.table, sandbox=api.sandbox)
        yield api


READS = [
    *("issue view 1 --comments", "issue list", "issue list --label bug --search 'a word'", "pr view 1", "pr list"),
    *("pr view 1 --json reviews,comments,statusCheckRollup,mergeable,files,commits,headRepository", "pr checks 1"),
    *("repo view --json name,owner,defaultBranchRef", "release list", "run list", "auth status"),
    *(
        "search issues --repo owner/app word",
        "api repos/{owner}/{repo}/issues/1",
        "api --paginate repos/owner/app/labels",
    ),
]


def test_it_reads_its_own_repository_unasked(hub):
    output = hub.output(
        "\n".join(f"gh {line} > out 2>&1 || {{ echo '{line}'; cat out; }}" for line in READS) + "\nrm out"
    )
    assert output.strip() == ""
    assert {token for _, _, token, _ in hub.requests} == {"token owner"} and not hub.writes()
    assert any(path == "/repos/owner/app/labels?page=2" for _, path, _, _ in hub.requests)


def test_the_token_is_nowhere_inside_and_does_not_follow_a_log(hub, project):
    project.env["BIDE_SOURCE_HUB"] = "made-up-token"
    output = hub.output("gh api repos/owner/app/actions/jobs/1/logs; gh auth token; env; cat $GH_CONFIG_DIR/*.yml")
    assert output.startswith("The end of the log") and "made-up-token" not in output
    assert [token for _, path, token, _ in hub.requests if path == "/stored"] == [None]


def test_a_write_waits_shows_what_would_be_sent_and_is_sent_once(hub, project):
    attention = only(hub.run("gh issue comment 1 --body 'It is fixed'"))
    action = attention["action"]
    assert (action["tool"], action["args"]["body"]["variables"]["input"]["body"]) == ("github", "It is fixed")
    assert "ID_of_Issue is https://github.com/owner/app/" in action["description"] and not hub.writes()
    project.bide("approve", attention["id"])
    assert project.settle()["phase"] == "ended/succeeded" and len(hub.writes()) == 1


def test_an_edit_is_what_is_sent_and_a_rejection_reaches_gh(hub, project):
    hub.run("gh api repos/owner/app/issues/1/comments -f body=first; gh api repos/owner/secret/issues/1; true")
    project.bide("approve", "1.1", "--edit", 'body={"body": "edited"}')
    assert only(project.settle())["action"]["args"] == {"method": "GET", "path": "/repos/owner/secret/issues/1"}
    assert [json.loads(body) for *_, body in hub.writes()] == [{"body": "edited"}]
    assert not any("secret" in path for _, path, _, _ in hub.requests)


def test_a_rule_decides_as_for_any_action(hub, project):
    project.write(
        "policy.toml", '[[rule]]\nname = "no"\non = "action"\ntool = "github"\nrefuse = true\nreason = "Only read."'
    )
    assert "Only read." in hub.output("gh issue close 1 2>&1") and not hub.writes()


def test_git_fetches_what_is_new_and_moves_none_of_the_users_refs(hub, project, tmp_path):
    remote = tmp_path / "remote.git"
    for ref, message in {"refs/heads/main": "Newer", "refs/pull/7/head": "Proposed"}.items():
        git(remote, "update-ref", ref, git(remote, "commit-tree", "main^{tree}", "-p", "main", "-m", message))
    output = hub.output(
        "git fetch -q; git log -1 --format=%s origin/main; "
        "git fetch -q origin pull/7/head; git log -1 --format=%s FETCH_HEAD"
    )
    assert output.split() == ["Newer", "Proposed"], output
    assert git(project.folder, "for-each-ref", "refs/remotes") == ""


def test_a_pull_request_is_checked_out_and_compared(hub, project, tmp_path):
    remote = tmp_path / "remote.git"
    proposed = git(remote, "commit-tree", "main^{tree}", "-p", "main", "-m", "Proposed")
    for ref in ("refs/heads/topic", "refs/pull/1/head"):
        git(remote, "update-ref", ref, proposed)
    diff = b"diff --git a/a.txt b/a.txt\n+proposed\n"
    hub.answers["/repos/owner/app/pulls/1"] = lambda sent: (
        200,
        {},
        diff if "diff" in sent.headers["Accept"] else b"{}",
    )
    output = hub.output("gh pr diff 1; gh pr checkout 1; git log -1 --format=%s; gh pr status")
    assert "+proposed\n" in output and "\nProposed\n" in output and "Current branch\n  #1" in output, output
    assert "topic" not in git(project.folder, "for-each-ref") and not hub.writes()


def test_a_runs_log_is_read(hub):
    step = {"name": "Test", "number": 1, "status": "completed", "conclusion": "failure"}
    job = {"id": 8, "name": "tests", "run_id": 7, "status": "completed", "conclusion": "failure", "steps": [step]}
    runs = "/repos/owner/app/actions/runs"
    run = job | {"id": 7, "workflow_id": 5, "run_attempt": 1, "jobs_url": f"https://api.github.com{runs}/7/jobs"}
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as logs:
        logs.writestr("tests/1_Test.txt", "test_b failed\n")
    bodies = {
        f"{runs}/7": json.dumps(run).encode(),
        f"{runs}/7/jobs": json.dumps({"total_count": 1, "jobs": [job]}).encode(),
        "/repos/owner/app/actions/workflows/5": b'{"id": 5, "name": "CI"}',
    }
    hub.answers = {path: lambda _, body=body: (200, {}, body) for path, body in bodies.items()}
    hub.answers["/stored"] = lambda _: (200, {"Content-Type": "application/zip"}, archive.getvalue())
    output = hub.output("exec 2>&1; gh run view 7 --log; gh run view 7 --log-failed")
    assert output.count("tests\tTest\ttest_b failed") == 2, output


@pytest.mark.parametrize(
    "line",
    [
        "git push origin HEAD",
        "gh pr create --fill",
        "gh api repos/owner/app/pulls -f head=x",
        "gh -R owner/app pr create -H x -B main -t t -b b",
    ],
)
def test_a_push_is_told_how_the_work_leaves_and_nobody_is_asked(hub, tmp_path, line):
    assert "report it as ready" in hub.output(f"{line} 2>&1") and not hub.writes()
    assert git(tmp_path / "remote.git", "branch") == "* main"


def test_it_can_be_turned_off(hub, box):
    assert "remote.git" in box.output("git remote -v; echo $GH_CONFIG_DIR", hub.table, sandbox="{ github = false }")


def is_own(name):
    return name == "owner/app"


@pytest.mark.suite("quick")
@pytest.mark.parametrize(
    "target",
    [
        *("/repos/owner/app/hooks", "/repos/owner/app/actions/variables", "/repos/owner/app-two/issues", "/user/repos"),
        *(
            "/repos/owner/app/issues/../../secret/issues",
            "/repos/owner/app/issues/%2e%2e/%2e%2e/secret",
            "/notifications",
        ),
        *(
            "/search/issues?q=word",
            "/search/issues?q=repo:owner/app+org:owner",
            "/search/issues?q=repo:owner/app+OR+word",
        ),
        *(
            '/search/issues?q="a+repo:owner/app+b"',
            "/search/issues?q=-repo:owner/app",
            "/search/code?q=repo:owner/app&q=x",
        ),
    ],
)
def test_these_routes_are_not_its_own(target):
    assert is_an_own_read("GET", "/repos/owner/app/issues?state=all", is_own) and not is_an_own_read(
        "GET", target, is_own
    )


@pytest.mark.suite("quick")
@pytest.mark.parametrize(
    "inside",
    [
        'owner { repository(name: "secret") { description } }',
        "parent { issues(first: 1) { nodes { body } } }",
        "issue(number: 1) { author { ... on User { issues(first: 9) { nodes { body } } } } }",
        "issue(number: 1) { id: body }",
        "issue(number: 1) { ...Loop } } } fragment Loop on Issue { ...Loop } query { viewer { login ",
        'name } other: repository(owner: "owner", name: "secret") { name',
        'name } node(id: "unseen") { id',
        "name } viewer { repositories(first: 9) { nodes { name } }",
        "name } } mutation { addStar(input: {}) { clientMutationId",
        "tempCloneToken",
    ],
)
def test_these_queries_are_not_its_own(inside):
    def read(text):
        return read_query({"query": f'{{ repository(owner: "owner", name: "app") {{ {text} }} }}'}, is_own, ())

    assert read("issue(number: 1) { body author { login } }").is_an_own_read and not read(inside).is_an_own_read
