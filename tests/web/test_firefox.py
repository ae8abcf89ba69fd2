"""One review in Firefox. Playwright cannot drive the builds that people have, so this uses Selenium."""

import os
import shutil
from pathlib import Path

import anyio
import pytest
from selenium import webdriver
from selenium.common.exceptions import JavascriptException
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from support.agents import require
from support.showcase import fill

DRIVER = Path(__file__).parents[2] / ".services/bin/geckodriver"


@pytest.fixture
def firefox(tmp_path, monkeypatch):
    require(program := shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox", "apt-get install firefox-esr")
    require(DRIVER.exists(), "geckodriver", "make services")
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    service = webdriver.FirefoxService(str(DRIVER), env=os.environ | {"HOME": str(tmp_path)})
    with webdriver.Firefox(options, service) as driver:
        driver.set_window_size(1440, 1000)
        yield driver


async def test_a_review_is_read_commented_on_and_sent_back(project, app, site, firefox):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def until(condition):
        wait = WebDriverWait(firefox, 60, 0.05, [JavascriptException])
        wait.until(lambda _: firefox.execute_script(f"return document.readyState === 'complete' && ({condition})"))

    def has(selector, text):
        until(f"document.querySelector({selector!r}).textContent.includes({text!r})")

    def read_and_comment():
        firefox.get(f"{site.url}/attentions/1.2?whole")
        find("[name=token]").send_keys(site.tokens["reviewer"], Keys.ENTER)
        has("#progress", "0 of 2 viewed")
        find(".gap a").click()
        has("#file-1", "import time")
        find("#file-1 .line.added .numbers").click()
        firefox.switch_to.active_element.send_keys("Why five?", Keys.CONTROL, Keys.ENTER)
        firefox.switch_to.active_element.send_keys("u")
        find("#message").send_keys("Nearly")
        firefox.refresh()
        has(".draft", "Your unsent draft is back")
        removed, added = (find(f"#file-1 .line.{side}").rect for side in ("removed", "added"))
        assert removed["y"] == added["y"] and removed["x"] < added["x"]
        find("#message").click()

    def send():
        has("#events", "From elsewhere")
        until("document.getAnimations().length === 0")
        if pictures := os.environ.get("BIDE_TEST_PICTURES"):
            firefox.save_screenshot(f"{pictures}/firefox.png")
        firefox.switch_to.active_element.send_keys(Keys.CONTROL, Keys.ENTER)
        has(".notice.good", "1.2 was sent back by reviewer.")

    await fill(project, app)
    await anyio.to_thread.run_sync(read_and_comment)
    await app.note(1, "From elsewhere")
    await anyio.to_thread.run_sync(send)
    rejected = [event.text for event in await app.log(1) if event.type == "rejected"]
    assert rejected[-1] == "Nearly\n\nretry.py:6: Why five?\n>     for attempt in range(5):"
