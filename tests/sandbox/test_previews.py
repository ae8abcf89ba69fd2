"""`bide preview` shows the reviewed work running, confined, at an address of its own."""

import http.client
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.async_api import expect
from web.conftest import browser  # noqa: F401

from support.agents import require
from support.project import only, until
from support.repository import commit

VITE = Path(__file__).parents[2] / ".agents/node_modules"
SERVER = 'preview = ["sh", "-c", "echo changed > a.txt; cat {secret} > stolen.txt; exec python3 -m http.server {port}"]'


def get(url, path="/page.txt", host=None):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection("127.0.0.1", parts.port, timeout=30)
    try:
        connection.request("GET", path, headers={"Host": host or parts.netloc})
        response = connection.getresponse()
        return response.status, response.read().decode().strip()
    except ConnectionError:
        return None
    finally:
        connection.close()


@pytest.fixture
def review(box, project):
    project.write("policy.toml", '[defaults.ready]\nstrength = "hard"')
    numbers = []

    def review(table=SERVER, port="3000", script="echo ticket $BIDE_TICKET > page.txt", **settings):
        numbers.append(box.run(script, table.format(secret=box.at_home("secret", "private"), port=port), **settings))
        return numbers[-1]

    yield review
    for ticket in numbers:
        project.bide("preview", ticket["id"], "--stop")


def test_tickets_share_a_port_and_each_preview_has_a_name_of_its_own(project, review):
    review(), review()
    first, second = (project.json("preview", number)["url"] for number in (1, 2))
    assert (get(first), get(second)) == ((200, "ticket 1"), (200, "ticket 2"))
    assert project.json("preview", 1)["url"] == first
    assert len(urlsplit(first).hostname) > 32 and urlsplit(first).hostname.endswith(".localhost")
    for host in (urlsplit(second).netloc, f"127.0.0.1:{urlsplit(first).port}", f"localhost:{urlsplit(first).port}"):
        assert get(first, host=host)[0] == 404


def test_it_serves_the_snapshot_confined_and_cannot_change_the_work(project, box, review):
    review()
    (box.workspace / "page.txt").write_text("edited by hand")
    url = project.json("preview", 1)["url"]
    assert (get(url), get(url, "/stolen.txt"), get(url, "/a.txt")) == ((200, "ticket 1"), (200, ""), (200, "changed"))
    assert (box.workspace / "a.txt").read_text() == "a\n"


@pytest.mark.parametrize("how", ["approve", "reject", "stop", "idle"])
def test_it_ends_and_leaves_nothing(project, review, how):
    ticket = review()
    preview = project.json("preview", 1)
    if how == "idle":
        project.write("bide.toml", 'keep_previews = "1s"\n' + (project / "bide.toml").read_text())
    else:
        project.bide(*(("preview", 1, "--stop") if how == "stop" else (how, only(ticket)["id"])))
    until(lambda: not Path(preview["workspace"]).exists())
    until(lambda: get(preview["url"]) is None)


def test_without_a_sandbox_it_is_given_a_free_port(project, review):
    review(port="$PORT", sandbox="false")
    assert get(project.json("preview", 1)["url"]) == (200, "ticket 1")


def test_what_cannot_be_previewed_says_why(project, review):
    ticket = review('preview = ["sh", "-c", "echo no such script; exit 3"]')
    message = project.refusal("preview", 1)["message"]
    assert "status 3" in message and "no such script" in message
    review("")
    assert "[executors.job]" in project.refusal("preview", 2)["message"]
    project.bide("approve", only(ticket)["id"])
    assert "no open review" in project.refusal("preview", 1)["message"]


async def test_vite_reloads_a_module_in_the_browser(project, review, browser):  # noqa: F811
    require((VITE / "vite").exists() and shutil.which("node"), "Vite", "make agents")
    commit(project, {"index.html": '<h1></h1><input><script type="module" src="/main.js"></script>'})
    script = """echo 'document.querySelector("h1").textContent = "first"; import.meta.hot.accept()' > main.js"""
    command = f'preview = ["node", "{VITE.resolve()}/vite/bin/vite.js", "--port", "3000"]'
    review(command, script=script, sandbox=f'{{ read = "{VITE.resolve()}" }}')
    preview, page = project.json("preview", 1), await browser.new_page()
    async with page.expect_console_message(lambda said: "connected" in said.text):
        await page.goto(preview["url"])
    await expect(page.locator("h1")).to_have_text("first")
    await page.locator("input").fill("kept")
    module = Path(preview["workspace"], "main.js")
    module.write_text(module.read_text().replace("first", "second"))
    await expect(page.locator("h1")).to_have_text("second", timeout=30_000)
    await expect(page.locator("input")).to_have_value("kept")
