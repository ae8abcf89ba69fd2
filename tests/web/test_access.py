"""What each kind of token and session may do."""

import re

from orchestrator.service.actors import person
from support.embedded import service_of, settle
from support.waits import waiting


async def add_token(app, site, **limits):
    site.tokens["limited"] = (await service_of(app).tokens.add(person(), "limited", False, **limits))[1]


async def every_route(site, id):
    """Those of the API, and the pages."""
    paths = (await site("/openapi.json")).json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    routes += [("get", f"/tickets/{{id}}{page}") for page in ("", "/diff", "/edit", "/history", "/transcript")]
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
        lists = ["/", "/board", "/tickets", "/tickets/4", "/attentions/3.1?group=1"]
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
