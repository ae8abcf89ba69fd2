"""What GitHub's client makes of tokens, refusals and logs."""

import pytest
from aiohttp.web import Response

from bide import Ask
from orchestrator.sources.github.client import open_client
from orchestrator.sources.github.failures import Failures
from orchestrator.sources.github.permissions import try_permissions
from orchestrator.sources.kinds import GitHubSource
from orchestrator.sources.source import Declined, Unavailable
from support.embedded import script, sync
from support.relay import refusal

NOT_FOR_THIS_TOKEN = {"message": "Resource not accessible by personal access token"}


def client_of(hub):
    return open_client(GitHubSource(kind="github", repository=hub.name, url=hub.url, token_env="BIDE_SOURCE_HUB"))


async def test_a_login_in_netrc_is_left_alone_and_the_version_is_pinned(hub, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login somebody password made-up\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    async with client_of(hub) as client:
        await client.get("")
    (sent,) = hub.sent
    assert (sent.headers["Authorization"], sent.headers["X-GitHub-Api-Version"]) == ("token robot", "2022-11-28")


async def test_a_proxy_in_the_environment_is_used(hub, monkeypatch):
    monkeypatch.setenv("http_proxy", hub.url.replace("//", "//somebody:made-up@"))
    monkeypatch.setenv("no_proxy", "")
    hub.instead = lambda sent: refusal(200, {})
    async with client_of(hub) as client:
        await client.get("")
    assert "Proxy-Authorization" in hub.sent[0].headers


@pytest.mark.parametrize(
    ("error", "kind"),
    [({"code": "abuse", "message": "was submitted too quickly"}, Unavailable), ({"message": "is too long"}, Declined)],
)
async def test_a_422_is_tried_again_only_if_it_is_throttling(hub, error, kind):
    hub.instead = lambda sent: refusal(422, {"message": "Validation Failed", "errors": [error]})
    async with client_of(hub) as client:
        with pytest.raises(kind):
            await client.write("POST", "issues/1/comments", body="Hello.")


@pytest.mark.parametrize("can_be_reached", [True, False])
async def test_a_log_on_another_host_gets_no_token_and_never_costs_the_annotations(hub, can_be_reached):
    hub.instead = lambda sent: {
        "annotations": refusal(200, [{"path": "a.txt", "start_line": 1, "message": "Odd."}]),
        "logs": refusal(302, {}, Location=f"{hub.url}/stored"),
        "stored": Response(text="noise\n" * 50_000 + "the last line"),
    }[sent.url.name]
    hub.loses = lambda sent: sent.url.name == "stored" and not can_be_reached
    async with client_of(hub) as client:
        failure = {"id": 1, "app": {"slug": "github-actions"}, "output": {"annotations_count": 1}}
        text = await Failures(client).describe(failure)
    assert "a.txt:1: Odd." in text and len(text) < 8100
    assert text.endswith("the last line" if can_be_reached else "Its log could not be fetched.")
    assert "Authorization" not in hub.sent[-1].headers
    hub.sent[:] = [sent for sent in hub.sent if sent.url.name != "stored"]


async def test_statuses_are_read_although_check_runs_and_actions_are_refused(hub):
    statuses = {"statuses": [{"id": 3, "state": "failure", "context": "lint"}]}
    hub.instead = lambda sent: refusal(200, statuses) if sent.url.name == "status" else refusal(403, NOT_FOR_THIS_TOKEN)
    async with client_of(hub) as client:
        assert list(await Failures(client).of("f" * 40)) == ["status 3"]


async def test_doctor_names_the_one_permission_that_is_missing_and_makes_nothing(hub):
    needed = {
        ("POST", "issues"): "Issues: read and write",
        ("POST", "pulls"): "Pull requests: read and write",
        ("GET", "commits"): "Contents: read",
        ("GET", "status"): "Commit statuses: read",
        ("GET", "runs"): "Actions: read",
        ("GET", "permission"): "Metadata: read, for an account that may see who has write access",
    }

    def refuses(request):
        return lambda sent: refusal(403, NOT_FOR_THIS_TOKEN) if (sent.method, sent.url.name) == request else None

    async with client_of(hub) as client:
        repository = await client.get("")
        assert "has each permission" in await try_permissions(client, repository, opens_pull_requests=True)
        for request, name in needed.items():
            hub.instead = refuses(request)
            with pytest.raises(Unavailable, match=f"Give it {name}\\.$"):
                await try_permissions(client, repository, opens_pull_requests=True)
        hub.instead = refuses(("GET", "check-runs"))
        assert "cannot read check runs" in await try_permissions(client, repository, opens_pull_requests=True)
        hub.instead = refuses(("POST", "pulls"))
        assert "has each permission" in await try_permissions(client, repository, opens_pull_requests=False)
    assert await hub.call("owner", "GET", "issues?state=all") == []


async def test_a_locked_issue_holds_up_no_other_post_and_closing_it_still_stops_its_ticket(hub, open_app):
    await hub.issue()
    await hub.issue()
    locked = {"message": "Unable to create comment because issue is locked."}
    hub.instead = lambda sent: refusal(403, locked) if sent.method == "POST" and "1" in sent.url.parts else None
    await sync(app := await open_app(w=script(Ask(prompt="Which one?"))))
    assert "Which one?" in (await hub.posts(2))[0]
    await hub.comment("/bide nonsense")
    await hub.call("owner", "PATCH", "issues/1", state="closed")
    await sync(app)
    assert (await app.show(1)).phase == "ended/cancelled"
