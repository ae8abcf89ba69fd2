"""What each kind of token and session may do."""

import re

import httpx2

from bide import Orchestrator, Ready, Waiting
from orchestrator.service.actors import person
from support.embedded import eventually, script, service_of, settle
from support.waits import AsTold, under_review, waiting

_PAGES = ("", "/diff", "/edit", "/history", "/transcript", "/children", "/compare", "/lines", "/image")


async def add_token(app, site, **limits):
    site.tokens["limited"] = (await service_of(app).tokens.add(person(), "limited", False, **limits))[1]


async def every_route(site, id):
    """Those of the API, and the pages."""
    paths = (await site("/openapi.json")).json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    routes += [("get", f"/tickets/{{id}}{page}") for page in _PAGES]
    routes += [("post", "/tickets/{id}"), ("post", "/tickets/{id}/edit"), ("get", "/tickets/{id}/attachments/a")]
    routes += [("get", "/attentions/{id}"), ("post", "/attentions/{id}"), ("post", "/attentions/{id}/fork")]
    return [
        (method, path.format(id=f"{id}.1" if "attentions" in path else id, name="a"), "{id}" in path)
        for method, path in routes
    ]


async def test_a_read_only_token_changes_nothing_and_is_shown_no_buttons(app, site):
    await waiting(app, {"run": "make"})
    await add_token(app, site, read_only=True)
    async with site.client("limited") as client:
        changes = [
            await client.request(method, path) for method, path, _ in await every_route(site, 1) if method != "get"
        ]
        page = (await client.get("/tickets/1")).text
        for form in ("/tickets/new", "/tickets/1/edit"):
            refused = await client.get(form)
            assert refused.status_code == 403 and "<textarea" not in refused.text
    assert len(changes) > 15 and {response.status_code for response in changes} == {403}
    assert "make" in page and 'name="do"' not in page


async def test_a_token_for_some_labels_and_repositories_finds_no_other_ticket_anywhere(database, project, app, site):
    project.write("bide.toml", '[repositories.api]\npath = "."')
    await app.submit("SECRET one", labels="ours", data={"run": "make"}, key="known")
    await app.submit("SECRET two", labels="SECRET", repo="api", data={"run": "make"})
    await app.submit("Visible", labels="Ours", repo="api", data={"run": "make"})
    await app.submit("Visible too", labels="ours", repo="api", after=1)
    await settle(app)
    await add_token(app, site, labels=["OURS"], repos=["API"])
    async with site.client("limited") as client:
        for method, path, names_a_ticket in [*await every_route(site, 1), *await every_route(site, 2)]:
            if names_a_ticket:
                assert (await client.request(method, path)).status_code == 404, path
        lists = ["/", "/board", "/tickets", "/tickets/4", "/attentions/3.1", "/digest"]
        for path in (*lists, "/api/tickets", "/api/attentions", "/api/digest", "/api/events?follow=false"):
            text = (await client.get(path)).text
            assert "Visible" in text and "secret" not in text.lower(), path
        digest = (await client.get("/api/digest")).json()
        assert (digest["cost"], digest["executors"], digest["series"][-1]["cost"]) == (None, None, None)
        ours = {"title": "New", "label": ["ours"], "repo": "api"}
        for changed in ({"label": []}, {"repo": None}, {"after": [1]}, {"key": "known"}):
            response = await client.post("/api/tickets", json=ours | changed)
            assert response.status_code in (403, 404) and "SECRET" not in response.text
        assert (await client.post("/api/tickets", json=ours)).json()["id"] == 5
        assert (await client.patch("/api/tickets/3", json={"unlabel": "ours"})).status_code == 403
        csrf = re.search(r'name="csrf" value="(\w+)"', (await client.get("/")).text)[1]
        for fields in ({"do": "approve", "with": "1.1"}, {"do": "always"}):
            assert (await client.post("/attentions/3.1", data={"csrf": csrf, **fields})).status_code in (403, 404)
    assert len(await app.inbox()) == 3


async def test_such_a_token_is_told_nothing_of_a_hidden_parent_child_or_dependency(project, app, site):
    async def delegates(turn):
        if turn.inputs:
            return Ready()
        await turn.spawn("SECRET child", key="child", executor="agent", data={"blocked": "Stuck"})
        return Waiting()

    for _ in range(70):
        await app.stop((await app.submit("Only so that the next numbers are easy to look for")).id)
    async with Orchestrator.open(
        project.folder, executors={"parent": script(delegates), "agent": AsTold(kind="told")}
    ) as other:
        await other.submit("Visible parent", executor="parent")
        await settle(other)
    await app.edit(71, label="ours")
    await app.submit("Visible dependant", labels="ours", after=72, executor="agent")
    await add_token(app, site, labels=["ours"])

    async def all_that_it_sees():
        paths = ["/", "/board", "/tickets", "/digest", "/queue", "/api/tickets", "/api/attentions", "/api/digest"]
        for ticket in ("/tickets/71", "/tickets/73"):
            paths += [ticket, f"{ticket}/history", f"{ticket}/children", f"/api{ticket}", f"/api{ticket}/events"]
        for path in (*paths, "/api/events?follow=false"):
            response = await site(path, who="limited")
            text = re.sub(r'data-version="[^"]*"|id: \d+|"position": ?\d+', "", response.text)
            assert response.status_code == 200, path
            assert not re.findall(r".{0,60}(?:SECRET|(?<![\w.:#-])72\b(?![.:]\d)|cancelled|is stopped).{0,30}", text), (
                path
            )

    await all_that_it_sees()
    await app.stop(72)
    assert (await settle(app, 73)).phase == "person/blocked"
    await all_that_it_sees()


async def test_such_a_token_is_told_nothing_of_a_forks_original_or_of_the_ticket_that_undid_one(project, app, site):
    await under_review(project, app)
    await app.edit(1, label="ours")
    await settle(app)
    await app.approve((await app.inbox())[0].id)
    await settle(app)
    await app.undo(1)
    await app.edit(2, unlabel="ours")
    await waiting(app, {"ask": "Why?"})
    await app.fork("3.1")
    await app.edit(4, label="ours")
    await add_token(app, site, labels=["ours"])
    for path in ("/tickets/4", "/api/tickets/4", "/api/tickets/4/events", "/api/events?follow=false"):
        response = await site(path, who="limited")
        assert response.status_code == 200 and not re.findall(r"(?<![\d.])3\.1(?!\d)|workspaces/3", response.text), path
    refused = await site("/api/tickets/1/undo", {}, who="limited")
    assert refused.json()["error"]["message"].startswith("A ticket that this token may not see undoes ticket 1")


async def test_serve_open_signs_its_user_in_once_and_only_on_this_machine(project, tmp_path):
    opened = tmp_path / "opened"
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {opened}.part && mv {opened}.part {opened}\n')
    browser.chmod(0o755)
    project.write("bide.toml", "")
    assert "no other machine" in project.bide("serve", "--open", "--host", "0.0.0.0", status=1).err
    for _ in range(2):
        server = project.start("serve", "--open", "--port", "0", "--no-scheduler", env={"BROWSER": str(browser)})
        await eventually(opened.exists)
        link = opened.read_text().strip()
        opened.unlink()
        async with httpx2.AsyncClient(trust_env=False, follow_redirects=True) as client:
            assert (await client.get(link + "x")).status_code == 401
            assert (await client.get(link, headers={"Host": "192.0.2.1"})).status_code == 401
            assert "Nothing is waiting for you" in (await client.get(link)).text
            assert "only once" in (await client.get(link)).text
        server.kill().wait()
    assert [holder["name"] for holder in project.json("token", "ls")] == [person().name]


async def test_a_post_needs_its_sessions_field_and_our_origin(app, site):
    await waiting(app, {"run": "make"})
    async with site.client(None) as browser:
        assert (await browser.post("/login", data={"token": site.tokens["ci"]})).status_code == 401
        for elsewhere in ("//elsewhere", "/\\elsewhere", "https://elsewhere", "/\t/elsewhere"):
            signed_in = await browser.post("/login", data={"token": site.tokens["reviewer"], "next": elsewhere})
            assert signed_in.headers["location"] == "/"
        good = {"do": "approve", "csrf": re.search(r'name="csrf" value="(\w+)"', (await browser.get("/")).text)[1]}
        attempts = [
            await browser.post("/attentions/1.1", data={"do": "approve"}),
            await browser.post("/attentions/1.1", data=good, headers={"Origin": "http://127.0.0.1:1"}),
            await browser.post("/api/attentions/1.1/approve"),
            await browser.post("/tickets/1", data=good | {"do": "message", "message": "written before 1.1 opened"}),
            await browser.post("/attentions/1.1", data=good),
        ]
    assert [attempt.status_code for attempt in attempts] == [403, 403, 401, 409, 303]
