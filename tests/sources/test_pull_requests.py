"""Work that leaves as a pull request: against Gitea with real pushes and merges, and `emulate` for GitHub's shapes."""

from contextlib import closing

import anyio
import pytest
from aiohttp.web import Response, json_response

from bide import Ask, Planned, Ready
from orchestrator.sources.running import check_sources
from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.git.remotes import accepted_tips
from support.embedded import eventually, script, service_of, settle, sync
from support.github import Hub
from support.relay import refusal
from support.repository import commit, git, in_a_worktree, writes
from support.services import Gitea
from support.waits import form_of


@pytest.fixture(scope="session")
def gitea():
    with closing(Gitea()) as server:
        yield server


@pytest.fixture
async def forge(gitea, project, monkeypatch):
    async with Hub(gitea.url, "/api/v1", gitea.tokens).running() as hub:
        await hub.create()
        monkeypatch.setenv("BIDE_SOURCE_HUB", hub.token("robot"))
        project.write("bide.toml", hub.table())
        commit(project, {"a.txt": "one\ntwo\n"})
        hub.remote = f"{gitea.url.replace('//', '//robot:' + hub.token('robot') + '@')}/{hub.name}.git"
        git(project.folder, "remote", "add", "origin", hub.remote)
        git(project.folder, "push", "-q", "origin", "main")

        async def has_noticed_the_push():
            """Gitea does that in the background. Until then it answers 404 to anything about pull requests."""
            return not (await hub.call("owner", "GET", ""))["empty"]

        await eventually(has_noticed_the_push)
        yield hub


def opens_pull_requests(*texts):
    return in_a_worktree(*(writes({"a.txt": text}) for text in texts), on_accept="pull-request")


async def approve(app, ticket=1):
    await sync(app)
    await app.approve((await app.show(ticket)).attentions[0].id)
    await sync(app)
    return await app.show(ticket)


async def merge(forge, number, how="squash"):
    """Gitea works out in the background whether it can."""
    with anyio.fail_after(60):
        while True:
            try:
                return await forge.call("owner", "POST", f"pulls/{number}/merge", Do=how)
            except AssertionError:
                await anyio.sleep(0.3)


async def test_from_an_issue_through_a_review_and_a_failure_to_a_merge(forge, project, open_app):
    await forge.issue("Fix it @everyone")
    worker = opens_pull_requests("one\n2\n", "one\nTWO\n", "ONE\nTWO\n")
    app = await open_app(w=worker)
    await sync(app)
    await forge.comment("/bide approve 1.1")
    await sync(app)
    ticket, pull = await app.show(1), await forge.call("owner", "GET", "pulls/2")
    assert (ticket.phase, ticket.pull_request.url, ticket.attentions) == ("idle", pull["html_url"], [])
    assert "No check ran on this work" in pull["body"]
    assert "Closes #1." in pull["body"] and "@everyone" not in pull["title"]
    assert git(project.folder, "show", "main:a.txt") == "one\ntwo"
    await app.submit("Afterwards", after=[1])

    on_a_line = [{"path": "a.txt", "new_position": 2, "body": "Spell it out."}]
    await forge.call("outsider", "POST", "pulls/2/reviews", event="COMMENT", body="Add my key.")
    await forge.call("writer", "POST", "pulls/2/reviews", event="REQUEST_CHANGES", body="Close.", comments=on_a_line)
    ticket = await approve(app)
    (heard,) = worker.seen[1]
    assert heard["by"] == "writer" and all(it in heard["text"] for it in ("Close.", "a.txt:2", "> 2", "Spell it out."))
    assert git(project.folder, "ls-remote", "origin", ticket.branch).split()[0] == ticket.pull_request.commit

    failure = {"state": "failure", "context": "lint", "description": "Line 1 is in lower case."}
    await forge.call("owner", "POST", f"statuses/{ticket.pull_request.commit}", **failure)
    ticket = await approve(app)
    assert "lint failed" in worker.seen[2][0]["text"] and "lower case" in worker.seen[2][0]["text"]
    assert len(worker.seen) == 3 and len(await forge.call("owner", "GET", "pulls?state=all")) == 1

    async def has_the_last_push():
        return (await forge.call("owner", "GET", "pulls/2"))["head"]["sha"] == ticket.pull_request.commit

    await eventually(has_the_last_push)
    await merge(forge, 2)
    found = []

    async def reads(turn):
        found.append((turn.workspace / "a.txt").read_text())
        return Ready(summary="Read.")

    worker.steps.append(reads)
    await sync(app)
    assert (await app.show(1)).phase == "ended/succeeded"
    assert found == ["ONE\nTWO\n"]


async def test_one_is_opened_once_for_a_ticket_from_no_issue_and_closing_it_cancels(forge, open_app, crashes):
    forge.lose_each_answer_once(lambda sent: sent.method != "GET")
    app = await open_app(w=opens_pull_requests("new\n"))
    await app.submit("Local")
    ticket = await approve(app)
    assert ticket.attentions == [] and ticket.pull_request.url.endswith("/1")
    assert len(await forge.call("owner", "GET", "pulls?state=all")) == 1
    await forge.call("owner", "PATCH", "pulls/1", state="closed")
    await sync(app)
    assert (await app.show(1)).phase == "ended/cancelled"


async def test_a_colleagues_push_is_taken_in_and_never_overwritten(forge, project, open_app, tmp_path):
    app = await open_app(w=(worker := opens_pull_requests("new\n", "newer\n")))
    await app.submit("Local")
    ticket = await approve(app)
    assert (ticket.phase, ticket.attentions) == ("idle", [])
    git(tmp_path, "clone", "-q", "-b", ticket.branch, forge.remote, "theirs")
    (tmp_path / "theirs/b.txt").write_text("theirs\n")
    for arguments in (["add", "."], ["commit", "-qm", "Add b"], ["push", "-q"]):
        git(tmp_path / "theirs", *arguments)
    await forge.comment("Once more.")
    await approve(app)
    assert "Somebody else has pushed" in str(worker.seen[2])
    await approve(app)
    git(tmp_path / "theirs", "pull", "-q", "--ff-only")
    assert [(tmp_path / "theirs" / name).read_text() for name in ("a.txt", "b.txt")] == ["newer\n", "theirs\n"]


async def test_commits_that_only_the_user_has_are_not_published(forge, project, open_app):
    commit(project, {"private.txt": "not pushed\n"})
    app = await open_app(w=opens_pull_requests("new\n"))
    await app.submit("Local")
    ticket = await approve(app)
    assert "Push main, then resume" in ticket.attentions[0].prompt
    assert git(project.folder, "ls-remote", "--heads", "origin").count("refs/") == 1
    git(project.folder, "push", "-q", "origin", "main")
    await app.resume(1)
    await sync(app)
    assert (await app.show(1)).phase == "idle"


async def test_with_no_source_the_card_says_what_to_add(project, open_app):
    commit(project, {"a.txt": "a\n"})
    app = await open_app(w=opens_pull_requests("new\n"), other=script())
    await app.submit("Local", executor="w")
    await app.approve((await settle(app)).attentions[0].id)
    assert "[sources.NAME]" in (await settle(app)).attentions[0].prompt


async def waiting_on_emulate(hub, project, open_app, tmp_path):
    """`emulate` takes no push, so that goes to a folder, and it is told of the branch."""
    project.write("policy.toml", "")
    commit(project, {"a.txt": "one\n"})
    git(tmp_path, "clone", "-q", "--bare", project.folder, "remote.git")
    git(project.folder, "remote", "add", "origin", tmp_path / "remote.git")
    app = await open_app(w=(worker := opens_pull_requests("two\n")))
    await app.submit("Local")
    start = (await hub.call("owner", "GET", "git/ref/heads/main"))["object"]["sha"]
    await hub.call("owner", "POST", "git/refs", ref=f"refs/heads/{(await settle(app)).branch}", sha=start)
    await approve(app)
    return app, worker, start


async def test_githubs_own_review_comments_and_check_runs(hub, project, open_app, tmp_path):
    app, worker, start = await waiting_on_emulate(hub, project, open_app, tmp_path)
    on_a_line = [{"path": "a.txt", "position": 1, "body": "Why?"}]
    await hub.call("writer", "POST", "pulls/1/reviews", event="COMMENT", body="", comments=on_a_line)
    ticket = await approve(app)
    assert "a.txt:1" in worker.seen[1][0]["text"] and "Why?" in worker.seen[1][0]["text"]

    annotation = {"path": "a.txt", "start_line": 1, "end_line": 1, "annotation_level": "failure", "message": "Odd."}
    output = {"title": "1 failed", "summary": "\x1b[31mtest_a\x1b[0m", "annotations": [annotation]}
    failed = {"status": "completed", "conclusion": "failure", "output": output}
    await hub.call("owner", "POST", "check-runs", name="tests", head_sha=start, **failed)
    hub.aliases[ticket.pull_request.commit] = start
    # GitHub answers with a plain list, which `emulate` wraps in an object.
    hub.instead = lambda sent: json_response([annotation]) if sent.url.path.endswith("/annotations") else None
    await sync(app)
    await sync(app)
    ((failure,),) = worker.seen[2:]
    assert all(text in failure["text"] for text in ("tests failed", "test_a", "a.txt:1: Odd."))


def a_colleague_pushes(forge, folder, files, branch="main"):
    if not (folder / "theirs").exists():
        git(folder, "clone", "-q", forge.remote, "theirs")
    git(folder / "theirs", "pull", "-q")
    for name, text in files.items():
        (folder / "theirs" / name).write_text(text)
    for arguments in (["add", "."], ["commit", "-qm", "Theirs"], ["push", "-q", "origin", f"HEAD:{branch}"]):
        git(folder / "theirs", *arguments)


async def files_of(forge, project, number):
    """Return the files that the pull request changes, as the service works them out."""
    pull = await forge.call("owner", "GET", f"pulls/{number}")
    git(project.folder, "fetch", "-q", "origin")
    return git(
        project.folder, "diff", "--name-only", f"origin/{pull['base']['ref']}...origin/{pull['head']['ref']}"
    ).split()


async def test_an_issue_starts_from_a_branch_that_only_the_remote_has_and_again_once_reopened(
    forge, project, open_app, tmp_path
):
    a_colleague_pushes(forge, tmp_path, {"theirs.txt": "theirs\n"}, "develop")
    project.write("bide.toml", forge.table() + 'base = "develop"\n')
    await forge.call("owner", "PATCH", "", private=False)
    await forge.issue(by="outsider")
    app = await open_app(
        w=in_a_worktree(writes({"a.txt": "new\n"}), writes({"b.txt": "b\n"}), on_accept="pull-request")
    )
    await approve(app)
    pull = await forge.call("owner", "GET", "pulls/2")
    assert pull["base"]["ref"] == "develop" and "No check ran" not in pull["body"]
    assert await files_of(forge, project, 2) == ["a.txt"]
    assert git(project.folder, "show", f"{pull['head']['sha']}:theirs.txt") == "theirs"
    assert await accepted_tips(Git(project.folder), "develop") == [git(project.folder, "rev-parse", "origin/develop")]
    await merge(forge, 2)
    await forge.call("writer", "PATCH", "issues/1", state="closed")
    await sync(app)
    assert (await app.show(1)).phase == "ended/succeeded"
    await forge.call("writer", "PATCH", "issues/1", state="open")
    ticket = await approve(app)
    assert ticket.pull_request.url.endswith("/3") and await files_of(forge, project, 3) == ["b.txt"]


async def test_one_that_comes_to_conflict_goes_back_to_the_executor(forge, project, open_app, tmp_path):
    app = await open_app(w=(worker := opens_pull_requests("one\nours\n", "one\nboth\n")))
    await app.submit("Local")
    await approve(app)
    a_colleague_pushes(forge, tmp_path, {"a.txt": "one\ntheirs\n", "b.txt": "b\n"})

    async def has_noticed():
        return not (await forge.call("owner", "GET", "pulls/1"))["mergeable"]

    await eventually(has_noticed)
    ticket = await approve(app)
    assert "conflicts in: a.txt" in worker.seen[1][0]["reason"] and len(worker.seen) == 2
    assert ticket.phase == "idle" and await files_of(forge, project, 1) == ["a.txt"]
    await merge(forge, 1)
    await sync(app)
    assert (await app.show(1)).phase == "ended/succeeded"


async def test_one_on_top_of_another_is_opened_after_a_squash_with_only_its_own_change(
    forge, project, open_app, tmp_path
):
    steps = writes({"a.txt": "lower\n"}), writes({"b.txt": "upper\n"})
    app = await open_app(w=(worker := in_a_worktree(*steps, on_accept="pull-request")))
    await app.submit("Lower")
    await approve(app)
    await app.submit("Upper", on=[1])
    assert (await approve(app, 2)).pull_request is None
    assert len(await forge.call("owner", "GET", "pulls?state=all")) == 1
    await merge(forge, 1)
    a_colleague_pushes(forge, tmp_path, {"c.txt": "c\n"})
    await sync(app)
    upper = await app.show(2)
    assert (upper.phase, upper.attentions, len(worker.seen)) == ("idle", [], 2)
    assert await files_of(forge, project, 2) == ["b.txt"]
    assert git(project.folder, "rev-parse", f"{upper.pull_request.commit}^") == git(
        project.folder, "rev-parse", "origin/main"
    )


async def its_title_and_what_was_said(turn):
    """It writes a file that is named as its ticket. A plan has three tickets, each on top of the last."""
    if turn.ticket.mode == "plan":
        after = {"x": [], "y": ["x"], "z": ["y"]}
        return Planned(text="Plan", tickets=[{"key": it, "title": it, "after": after[it]} for it in after])
    return await writes({turn.ticket.title: "".join(it.text for it in turn.inputs if it.type == "message")})(turn)


@pytest.mark.parametrize("how", ["merge", "rebase"])
async def test_a_plans_chain_follows_a_review_a_merge_and_a_closing_with_one_approval_each(
    forge, project, open_app, how
):
    await forge.call("owner", "POST", "labels", name="bide:plan", color="aabbcc")
    await forge.issue(labelled_by=None)
    await forge.call("writer", "POST", "issues/1/labels", labels=["Bide", "bide:plan"])
    app = await open_app(w=in_a_worktree(its_title_and_what_was_said, on_accept="pull-request"))
    for number in (1, 4, 3, 2):
        await approve(app, number)
    await forge.comment("Reworked", on=2)
    commit = (await approve(app, 2)).pull_request.commit

    async def has_the_last_push():
        return (await forge.call("owner", "GET", "pulls/2"))["head"]["sha"] == commit

    await eventually(has_the_last_push)
    await merge(forge, 2, how)
    await sync(app)
    assert await files_of(forge, project, 3) == ["y"]
    assert "part of #1" in (await forge.call("owner", "GET", "pulls/3"))["body"]
    assert git(project.folder, "show", f"{(await app.show(3)).pull_request.commit}:x") == "Reworked"
    await forge.call("owner", "PATCH", "pulls/3", state="closed")
    await sync(app)
    await forge.comment(f"/bide resume {(await app.show(4)).attentions[0].id}")
    await sync(app)
    assert await files_of(forge, project, 4) == ["z"] and not await app.inbox()


async def test_a_review_is_refused_while_a_password_is_asked_for_and_so_is_an_outsiders_command(forge, open_app):
    asks = Ask(prompt="Key?", form=form_of(key={"type": "string", "format": "password"}))
    app = await open_app(w=(worker := in_a_worktree(writes({"a.txt": "new\n"}), asks, on_accept="pull-request")))
    await app.submit("Local")
    await approve(app)
    await app.say(1, "Deploy it")
    await sync(app)
    on_a_line = [{"path": "a.txt", "new_position": 1, "body": "hunter2"}]
    await forge.call("writer", "POST", "pulls/1/reviews", event="COMMENT", body="Here.", comments=on_a_line)
    await forge.call("outsider", "POST", "pulls/1/reviews", event="COMMENT", body="/bide reject 1.2")
    await sync(app)
    _, first, second = await forge.posts()
    assert "1.2 asks for a password" in first and "Only somebody with write access" in second
    assert len(worker.seen) == 2 and "hunter2" not in str(await app.log(1))


async def test_a_named_bots_review_is_a_machines_message_and_any_other_leaves_a_line(hub, project, open_app, tmp_path):
    project.write("bide.toml", hub.table() + 'bots = ["Linter[bot]"]\n')
    app, worker, _ = await waiting_on_emulate(hub, project, open_app, tmp_path)
    users = [{"login": "other[bot]", "type": "Bot"}, {"login": "outsider"}, {"login": "linter[bot]", "type": "Bot"}]
    reviews = [
        {"id": id, "user": user, "state": "COMMENTED", "body": f"/bide approve 1.2 says {user['login']}"}
        for id, user in enumerate(users)
    ]
    hub.instead = lambda sent: json_response(reviews) if sent.url.name == "reviews" else None
    await hub.comment("<!-- bide changes the pull request -->")
    await sync(app)
    ((heard,),) = worker.seen[1:]
    assert "says linter[bot]" in heard["text"] and heard["human"] is False
    ignored = [event.text for event in await app.log(1) if "is ignored" in event.text]
    assert len(ignored) == 2 and "other[bot], which `bots`" in ignored[0] and "no write access" in ignored[1]


async def test_the_merge_queue_rejects_it_and_the_token_is_a_fine_grained_one(hub, project, open_app, tmp_path):
    app, worker, _ = await waiting_on_emulate(hub, project, open_app, tmp_path)
    removal, group = {"id": "first", "reason": "manual", "beforeCommit": None}, "f" * 40

    def instead(sent):
        runs = [{"id": 7, "conclusion": "failure"}] if sent.url.query.get("head_sha") == group else []
        return {
            "graphql": json_response(
                {"data": {"repository": {"pullRequest": {"timelineItems": {"nodes": [removal]}}}}}
            ),
            "check-runs": refusal(403, {"message": "Resource not accessible by personal access token"}),
            "runs": json_response({"workflow_runs": runs}),
            "jobs": json_response({"jobs": [{"id": 8, "name": "tests", "conclusion": "failure"}]}),
            "logs": Response(text="test_b failed"),
        }.get(sent.url.name)

    hub.instead = instead
    await sync(app)
    assert len(worker.seen) == 1 and "removed the pull request: manual" in (await app.log(1))[-1].text
    removal |= {"id": "second", "reason": "failed_checks", "beforeCommit": {"oid": group}}
    await sync(app)
    ((refused,),) = worker.seen[1:]
    assert "fails together with main" in refused["reason"] and "test_b failed" in refused["reason"]


async def test_that_of_the_attempt_that_was_chosen_says_so_and_doctor_makes_none(forge, open_app):
    app = await open_app(w=opens_pull_requests("new\n"))
    (finding,) = [it async for it in check_sources(service_of(app))]
    assert "has each permission" in str(finding)
    await app.attempts("Local", times=2)
    await approve(app, 2)
    (pull,) = await forge.call("owner", "GET", "issues?state=all")
    assert "chosen from 2 attempts" in pull["body"] and "ticket 2" in pull["body"]
