"""Pages that follow the tickets, in real Chromium."""

import asyncio
import re
import shutil
import socket
import subprocess

import pytest
from playwright.async_api import expect

from bide import Orchestrator, Ready
from orchestrator.ui.web.live import Live
from orchestrator.ui.web.server import serving
from support.agents import require
from support.embedded import eventually, running, script, service_of, settle
from support.pages import DESK, box, once_it_takes_a_decision, press
from support.waits import waiting

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off;
  %(folders)s
  server {
    listen 127.0.0.1:%(port)d ssl;
    ssl_certificate certificate.pem; ssl_certificate_key key.pem;
    location / { proxy_pass %(upstream)s; client_max_body_size 520m; }
  }
}
"""


async def test_nothing_in_the_inbox_moves_under_the_person(app, visit):
    await waiting(app, *({"run": f"make {number}"} for number in range(3)))
    page = await visit("/")
    last = page.locator("#row-3\\.1")
    await last.focus()
    before = await last.bounding_box()
    await app.stop(1)
    await waiting(app, {"blocked": "Urgent"})
    await app.submit("Makes that one come first", after=4)
    await expect(page.locator(".row").last).to_contain_text("holds up 1")
    await expect(page.locator(".row").first).to_have_class("row gone")
    await expect(last).to_be_focused()
    assert await last.bounding_box() == before and await page.title() == "(3) Inbox · bide"
    await page.goto("/?start=100")
    await expect(page.locator(".row").first).to_contain_text("4.1")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Inbox 3")


async def test_the_board_and_a_tickets_page_follow_it_and_keep_what_is_typed(database, project, app, visit):
    await app.submit("Talk", data={"says": ["**First** words"], "blocked": "Stuck"})
    await app.submit("Later", after=1)
    board, page, later = await visit("/board"), await visit("/tickets/1"), await visit("/tickets/2")
    await expect(page.locator("#warnings")).to_contain_text("No scheduler is running")
    async with running(app):
        await expect(board.get_by_role("region", name="Needs you")).to_contain_text("Talk")
        await expect(page.locator("#warnings")).to_be_empty()
        await expect(page.get_by_role("button", name="Resume")).to_be_enabled()
        await expect(page.locator("#entries strong")).to_have_text("First")
        await expect(later.locator(".relatives li")).to_contain_text("Blocked")
        await box(page, "Message").fill("Half a thought")
        await app.resume(1, by="another")
        await expect(page.locator("#standing")).to_contain_text("It waits for your review")
    await expect(page.get_by_text("moved on while you were writing")).to_be_visible()
    await expect(box(page, "Note")).to_have_value("Half a thought")
    await press(page, "Ask for changes")
    assert (await app.log(1))[-1].text == "Half a thought"


async def test_a_new_card_is_drawn_around_the_cursor_and_after_a_question(app, visit):
    await app.submit("Run", data={"run": "make"})
    page = await visit("/tickets/1")
    await press(page, "Stop")
    await press(page, "No")
    await box(page, "Message").focus()
    await settle(app)
    await expect(page.get_by_role("heading", name="It wants to use shell")).to_be_visible()
    await page.keyboard.type("Wait a bit")
    await expect(box(page, "Note")).to_have_value("Wait a bit")
    await once_it_takes_a_decision(page)
    await page.keyboard.press("Control+Enter")
    await expect(page.get_by_role("button", name="Reject")).to_be_focused()
    assert len(await app.inbox()) == 1


async def test_a_reload_and_a_second_tab_do_not_wait_behind_the_poll(app, visit):
    """The browser's cache is on. A page that waited would load only after the poll had been answered."""
    page, answered = await visit("/"), []
    page.on("response", lambda response: response.status == 204 and answered.append(response))
    for _ in range(2):
        async with page.expect_request(lambda request: "bide-version" in request.headers):
            await page.reload()
        tab = await page.context.new_page()
        loaded = await tab.goto("/", timeout=15_000)
        assert loaded.ok and answered == []


async def test_a_transcript_only_grows_under_its_reader(project, app, visit):
    goes_on = asyncio.Event()

    async def talks(turn):
        for number in range(180):
            if number == 40:
                await goes_on.wait()
            turn.transcribe("text", f"line {number}.")
        return Ready()

    async with Orchestrator.open(project.folder, executors={"talker": script(talks)}) as other, running(other):
        await other.submit("Talk")
        page = await visit("/tickets/1", viewport=DESK)
        read = page.get_by_text("line 5.")
        await expect(page.get_by_text("line 39.")).to_be_in_viewport()
        await read.select_text()
        before = await read.bounding_box()
        goes_on.set()
        await expect(page.get_by_text("line 179.")).to_be_attached()
    assert await read.bounding_box() == before and await page.evaluate("`${getSelection()}`") == "line 5."
    if await page.locator("#entries .event").count() < 180:
        await expect(page.locator("#entries .event + p")).to_have_text("Earlier")


async def test_the_board_has_the_longest_waits_first_and_any_label_or_repository_can_be_picked(
    database, project, app, visit, clock
):
    project.write("bide.toml", '[repositories.api]\npath = "."')
    for number in range(1, 41):
        await app.submit(f"Ticket {number}", labels=f"label-{number}", repo="api" if number % 2 else None)
    for number in range(40, 0, -1):
        clock.advance(seconds=1)
        await app.pause(number)
    page = await visit("/board", viewport=DESK)
    titles = page.get_by_role("region", name="Needs you").locator(".row b")
    await expect(titles).to_have_text([f"Ticket {number}" for number in range(40, 15, -1)])
    await page.get_by_role("link", name="api 20").click()
    await expect(titles).to_have_text([f"Ticket {number}" for number in range(39, 0, -2)])
    await page.get_by_text("8 more").click()
    await page.get_by_role("link", name="label-9 1").click()
    await expect(titles).to_have_text(["Ticket 9"])


async def test_search_filters_and_counts_newest_first(database, app, visit):
    for title, label in (("数据库 one", "bug"), ("数据库 two", "docs"), ("数据库 three", "bug"), ("other", "bug")):
        await app.submit(title, labels=label)
    await app.stop(1)
    page = await visit("/tickets")
    await page.get_by_role("searchbox").fill("数据")
    await press(page, "Search")
    await page.get_by_text("Filters").click()
    await page.get_by_role("link", name="bug 2").click()
    await expect(page.locator(".row b")).to_have_text(["数据库 three", "数据库 one"])
    await expect(page.locator(".chip")).to_have_text(["Stopped 1", "Queued 1", "agent 2", "bug 2", "docs 1"])


async def test_long_output_is_paged_from_its_end(project, app, visit):
    async def talks(turn):
        for number in range(120):
            turn.transcribe("call", f"call {number}.")
        return Ready()

    async with Orchestrator.open(project.folder, executors={"talker": script(talks)}) as other:
        await other.submit("Talk")
        await settle(other)
    for number in range(60):
        await app.note(1, f"note {number}.")
    page = await visit("/tickets/1")
    await expect(page.locator("#history .event").last).to_contain_text("note 59.")
    await page.locator("#history").get_by_role("link", name="Earlier").click()
    await expect(page.locator(".event").last).to_contain_text("note 9.")
    await page.goto("/tickets/1/transcript")
    for last in (119, 69):
        await expect(page.locator(".event").last).to_contain_text(f"call {last}.")
        await page.get_by_role("link", name="Earlier").click()
    await expect(page.locator(".event")).to_have_count(20)


@pytest.fixture
async def proxy(project, site, tmp_path):
    """nginx with TLS, and otherwise as it comes: it buffers responses, and does not pass the Host on."""
    require(
        program := shutil.which("nginx", path="/usr/sbin") or shutil.which("nginx"), "nginx", "apt-get install nginx"
    )
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=localhost"
    subprocess.run(certify.split(), cwd=tmp_path, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    folders = "".join(f"{name}_temp_path {name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(NGINX % {"port": port, "upstream": site.url, "folders": folders})
    project.write("bide.toml", f'web_url = "https://localhost:{port}"')

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-p", tmp_path, "-c", "nginx.conf"]) as server:
        try:
            await eventually(is_listening)
            yield f"https://localhost:{port}"
        finally:
            server.terminate()


async def test_behind_a_real_tls_proxy(database, app, site, visit, proxy, tmp_path):
    page = await visit("/tickets/new", base_url=proxy, ignore_https_errors=True)
    assert (await page.context.cookies())[0]["secure"]
    (file := tmp_path / "large.log").write_bytes(b"x" * 20_000_000)
    await page.get_by_label("Title").fill("Through the proxy")
    await page.get_by_label("Attach files").set_input_files(file)
    await press(page, "Submit")
    await settle(app)
    await press(page, "Approve")
    assert page.url.startswith(proxy) and (await app.show(1)).phase == "ended/succeeded"
    assert await app.attachment(1, "large.log") == file.read_bytes()
    first_event = """token => fetch("/api/events", {headers: {Authorization: `Bearer ${token}`}})
        .then(response => response.body.getReader().read()).then(read => new TextDecoder().decode(read.value))"""
    assert "submitted" in await page.evaluate(first_event, site.tokens["ci"])


async def test_a_wait_that_moves_to_an_earlier_page_is_not_struck_out(app, visit, monkeypatch):
    monkeypatch.setattr("orchestrator.ui.web.pages.lists._ROWS", 2)
    await waiting(app, *[{"ask": f"Question {number}?"} for number in range(1, 6)])
    page = await visit("/?start=2")
    for id in ("1.1", "4.1"):
        await app.answer(id, "Yes")
    await expect(page.locator("#count")).to_have_text("Inbox 3")
    await expect(page.locator(".row .id")).to_have_text(["3.1", "4.1", "5.1"])
    await expect(page.locator(".row.gone .id")).to_have_text(["4.1"])


async def test_a_page_catches_up_with_what_happened_while_no_server_ran(app, site, monkeypatch):
    async def finds_none(self):
        pass

    # A warning would make any two servers' versions differ.
    monkeypatch.setattr(Live, "look_for_warnings", finds_none)
    await app.submit("A ticket")

    async def from_a_new_server(headers):
        async with serving(service_of(app), "127.0.0.1", 0) as site.url:
            return await site("/tickets/1", headers=headers)

    version = re.search(r'data-version="([^"]*)"', (await from_a_new_server({})).text)[1]
    await app.stop(1)
    assert "It has been stopped." in (await from_a_new_server({"Bide-Version": version, "Bide-Wait": "1"})).text
