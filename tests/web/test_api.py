import json
import re
import signal
import sys

import anyio
import httpx2
import pytest

from orchestrator.service.actors import person
from support.embedded import service_of, settle
from support.project import until
from support.repository import git
from support.waits import form_of, under_review, waiting


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


async def test_a_ticket_from_submit_to_answer_with_who_did_what(database, app, site):
    fields = {"title": "Ask", "data": {"ask": "Size?", "form": form_of(size={"type": "integer"})}, "label": "x"}
    for _ in range(2):
        ticket = (await site("/api/tickets", fields, "ci", headers={"Idempotency-Key": "once"})).json()
    assert (ticket["id"], ticket["labels"]) == (1, ["x"])
    await settle(app)
    assert (await site("/api/tickets/1")).json()["attentions"][0]["form"]["required"] == ["size"]
    assert (await site("/api/tickets/1/messages", {"text": "green"}, "ci")).json()["phase"] == "person/answer"
    for verb in ("answer", "approve", "reject"):
        assert refusal(await site(f"/api/attentions/1.1/{verb}", {}, "ci")) == (403, "not_a_person")
    answer = "/api/attentions/1.1/answer"
    assert refusal(await site(answer, {"values": {"size": "big"}})) == (422, "invalid_answer")
    assert refusal(await site(answer, {"values": {"size": "x" * 3_000_000}})) == (413, "too_large")
    assert (await site(answer, {"values": {"size": 2}})).json()["state"] == {"size": 2}
    assert refusal(await site(answer, {"values": {"size": 2}})) == (409, "already_resolved")
    events = (await site("/api/tickets/1/events")).json()
    theirs = [(e["type"], e["by"], e["data"].get("human")) for e in events if e["by"] in site.tokens]
    assert theirs == [("submitted", "ci", False), ("said", "ci", False), ("answered", "reviewer", None)]


async def test_similar_actions_are_allowed_only_where_they_are_offered(app, site):
    await waiting(app, {"run": "ruff check src"}, {"run": "python x.py"})
    assert (await site("/api/attentions/1.1")).json()["similar"] == [{"command": "ruff check", "host": None}]
    assert (await site("/api/attentions/1.1/approve", {"similar": True})).json()["phase"] == "working/queued"
    assert any("rest of the ticket" in event.text for event in await app.log(1))
    assert refusal(await site("/api/attentions/2.1/approve", {"similar": True})) == (422, "invalid_answer")


async def test_a_transcript_is_a_list_a_stream_and_a_part_of_the_page(app, site):
    await waiting(app, {"says": ["<b>One</b>", "Two"], "blocked": "No network"})
    first, second = (await site("/api/tickets/1/transcript")).json()
    assert (await site(f"/api/tickets/1/transcript?after={first['position']}")).json() == [second]
    assert "&lt;b&gt;One" in (await site("/tickets/1")).text
    await app.stop(1)
    stream = await site("/api/tickets/1/transcript?follow=true", headers={"Last-Event-ID": str(first["position"])})
    assert [json.loads(data) for data in re.findall("data: (.*)", stream.text)] == [second]
    assert refusal(await site("/api/tickets/2/transcript?follow=true")) == (404, "not_found")
    assert (await site("/api/tickets/1/retry", b"")).json()["phase"] == "working/queued"


async def test_an_expired_attention_is_gone(project, app, site, clock):
    project.write("policy.toml", '[defaults.action]\nstrength = "soft"\ntimeout = "1h"')
    await waiting(app, {"run": "make"})
    clock.advance(hours=2)
    await settle(app)
    assert refusal(await site("/api/attentions/1.1/approve", b"")) == (410, "expired")


async def test_every_route_needs_a_token_that_has_not_been_revoked(project, app, site):
    paths = (await site("/openapi.json")).json()["paths"]
    stored = b"".join(file.read_bytes() for file in (project / ".bide").glob("bide.db*"))
    assert b"reviewer" in stored and site.tokens["reviewer"].encode() not in stored
    await service_of(app).tokens.revoke(person(), "Reviewer")
    for path, methods in [*paths.items(), ("/openapi.json", ["get"])]:
        for method, who in ((method, who) for method in methods for who in (None, "reviewer")):
            response = await site(path.format(id=1, name="a"), b"{" if method == "post" else None, who)
            assert refusal(response) == (401, "unauthorized")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"{", (422, "invalid_input")),
        (b'{"title": "a", "data": {"x": NaN}}', (422, "invalid_input")),
        (b'{"title": "\\ud800"}', (422, "invalid_input")),
        (b'{"title": "a", "colour": 1}', (422, "invalid_input")),
        (b"[" * 100_000, (413, "too_large")),
        (b" " * 17_000_000, (413, "too_large")),
    ],
    ids=["broken", "nan", "surrogate", "unknown", "deep", "large"],
)
async def test_a_bad_body_changes_nothing(app, site, body, expected):
    assert (refusal(await site("/api/tickets", body)), await app.ls()) == (expected, [])


async def test_lists_come_in_pages(database, app, site):
    await waiting(app, *[{}] * 5)
    for path, ids in (("/api/tickets", [1, 2, 3, 4, 5]), ("/api/attentions", ["1.1", "2.1", "3.1", "4.1", "5.1"])):
        link, pages = {"url": f"{path}?limit=2"}, []
        while link:
            response = await site(link["url"])
            pages.append([item["id"] for item in response.json()])
            link = response.links.get("next")
        assert pages == [ids[:2], ids[2:4], ids[4:]]


async def test_the_stream_is_live_resumes_and_ends_with_its_token(database, app, site):
    await app.submit("job")
    async with site.client() as client, client.stream("GET", "/api/events") as response:
        lines = (line async for line in response.aiter_lines() if line.startswith(("id", "data")))
        _, first = await anext(lines), await anext(lines)
        await app.note(1, "one\n\u2028two")
        assert json.loads((await anext(lines))[6:])["text"] == "one\n\u2028two"
        await anext(lines)
        await service_of(app).tokens.revoke(person(), "reviewer")
        assert [line async for line in lines] == []
    rest = await site("/api/events?follow=false", who="ci", headers={"Last-Event-ID": first[4:]})
    assert re.findall(r'"type":"(\w+)"', rest.text) == ["noted"]


async def test_a_host_that_is_not_ours_is_refused(project, site):
    assert refusal(await site("/api/tickets", headers={"Host": "bide.example"})) == (403, "forbidden")
    project.write("bide.toml", 'web_url = "https://bide.example"')
    assert (await site("/api/tickets", headers={"Host": "bide.example"})).json() == []


async def test_schemathesis_finds_no_fault(app, site, tmp_path):
    await waiting(app, {"ask": "?"}, {"run": "make"}, {})
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{site.url}/openapi.json", "--checks", checks]
    command += ["-H", f"Authorization: Bearer {site.tokens['reviewer']}", "--exclude-path", "/api/events"]
    command += ["--exclude-path", "/api/tickets/{id}/transcript"]  # Both can be streams that do not end.
    command += ["--seed", "1", "-n", "15", "--phases", "examples,coverage,fuzzing"]
    ran = await anyio.run_process(command, cwd=tmp_path, check=False)
    assert ran.returncode == 0 and re.search(rb"Tested: [2-9]\d", ran.stdout), (ran.stdout + ran.stderr).decode()


def test_serve_runs_a_scheduler_and_drains_on_a_signal(project):
    project.write("bide.toml", '[executors.ok]\nkind = "shell"\ncommand = ["true"]')
    token = project.json("token", "add", "ci", "--bot")["token"]
    assert project.refusal("token", "add", "CI")["code"] == "invalid_input"
    assert project.refusal("token", "add", "me", env={"BIDE_TICKET": "1"})["code"] == "not_a_person"
    server = project.start("serve", "--port", 0)
    url = until(lambda: re.search(r"http://127.0.0.1:(\d+)", server.out))
    httpx2.post(
        f"{url[0]}/api/tickets", json={"title": "a"}, headers={"Authorization": f"Bearer {token}"}, trust_env=False
    )
    assert project.json("wait", 1)["phase"] == "ended/succeeded"
    assert "another --port" in project.refusal("serve", "--port", url[1])["message"]
    assert server.kill(signal.SIGTERM).wait().status == 0
    assert (project.json("token", "revoke", "ci"), project.json("token", "ls")) == ({"revoked": 1}, [])


async def test_a_reply_that_is_sent_twice_applies_once_and_a_late_message_is_refused(app, site):
    await waiting(app, {"run": "make"})
    seen = (await site("/api/tickets/1")).json()["events"]
    first, second = [await site("/api/attentions/1.1/approve", {}, headers={"Idempotency-Key": "k"}) for _ in range(2)]
    assert (first.headers.get("Idempotent-Replayed"), second.headers["Idempotent-Replayed"]) == (None, "true")
    assert second.json() == first.json()
    await settle(app)
    late = await site("/api/tickets/1/messages", {"text": "go on", "seen": seen})
    assert refusal(late) == (409, "out_of_date") and "bide " not in late.json()["error"]["message"]


async def test_a_person_changes_the_base_and_has_the_work_checked_again(project, app, site):
    await under_review(project, app)
    git(project.folder, "branch", "release")
    async with site.client() as person, site.client("ci") as bot:
        assert (await bot.patch("/api/tickets/1", json={"base": "release"})).status_code == 403
        assert "no branch relase" in (await person.patch("/api/tickets/1", json={"base": "relase"})).text
        assert (await person.patch("/api/tickets/1", content='{"base": "release"}')).json()["base"] == "release"
    assert (await site("/api/tickets/1/check", {})).json()["attentions"] == []
    assert (await settle(app)).attentions[0].id == "1.2"


async def test_each_control_is_a_route_that_honours_a_key(app, site):
    await waiting(app, {"run": "make"})
    await app.submit("Queued")
    steps = {
        "tickets/2/pause": "person/blocked",
        "tickets/2/resume": "working/queued",
        "tickets/2/stop": "ended/cancelled",
        "attentions/1.1/fork": "person/answer",
    }
    for path, phase in steps.items():
        first, second = [await site(f"/api/{path}", b"", headers={"Idempotency-Key": "k"}) for _ in range(2)]
        assert (first.json()["phase"], second.json(), second.headers["Idempotent-Replayed"]) == (
            phase,
            first.json(),
            "true",
        )
        assert refusal(await site(f"/api/{path}", b"", "ci")) == (403, "not_a_person")
    assert [ticket["id"] for ticket in (await site("/api/tickets?search=TICKET&executor=agent")).json()] == [1, 3]


async def test_files_and_comments_are_sent_by_a_program(project, app, site):
    await under_review(project, app)
    await site("/api/attentions/1.1/reject", {"comments": [{"path": "a.txt", "line": 1, "text": "Why?"}]})
    assert (await app.log(1))[-1].text == "a.txt:1: Why?\n> new"
    async with site.client("ci") as client:
        fields = {"json": '{"title": "Look", "executor": "agent"}'}
        ticket = (await client.post("/api/tickets", data=fields, files={"attach": ("a b.png", b"\0\xff")})).json()
        large = {"attach": ("large", b"x" * 27_000_000)}
        assert refusal(await client.post("/api/tickets/2/messages", data={"json": '{"text": "a"}'}, files=large)) == (
            413,
            "too_large",
        )
    assert (
        ticket["attachments"] == ["a b.png"] and (await site("/api/tickets/2/attachments/a b.png")).content == b"\0\xff"
    )
