"""Reading a diff."""

import pytest
from playwright.async_api import expect

from bide import Ask, Orchestrator
from support.embedded import settle
from support.pages import DESK, box, press
from support.repository import commit, in_a_worktree, writes
from support.waits import form_of

LINES = [f"value_{number} = compute({number})" for number in range(1, 201)]
LONG = "result = client.repositories.find_by_owner(owner_name).first_that_matches(predicate)"


def changed(**lines):
    return "".join(f"{lines.get(f'at_{number}', line)}\n" for number, line in enumerate(LINES, 1))


@pytest.fixture
async def other(project):
    commit(project, {"src/app/a.py": changed(), "src/app/b.py": "one\n", "README.md": "old\n"})
    first = {"src/app/a.py": changed(at_10="value_10 = compute(11)", at_100=f"{LONG}\nmore"), "src/app/b.py": "two\n"}
    agent = in_a_worktree(writes(first | {"README.md": "new\n"}), writes({"README.md": "newer\n"}))
    async with Orchestrator.open(project.folder, executors={"tree": agent}) as opened:
        await opened.submit("Change it")
        await settle(opened)
        yield opened


async def test_a_tree_changed_words_more_context_and_a_split_view(other, visit):
    page = await visit("/tickets/1", viewport=DESK)
    await expect(page.locator(".tree li :is(summary, a > :first-child)")).to_have_text(
        ["README.md", "src/app", "a.py", "b.py"]
    )
    await expect(page.locator("mark")).to_have_text(["10", "11"])
    file = page.locator("#file-2")
    for link in ("Show 6 more lines", "↑ 20 more", "All 63", "To the end"):
        await file.get_by_role("link", name=link).first.click()
    await expect(file.locator(".gap, .hunk:visible")).to_have_count(0)
    numbers = await file.locator(".numbers").evaluate_all("all => all.map(it => [it.dataset.old, it.dataset.new])")
    assert [int(old) for old, _ in numbers if old] == [*range(1, 201)]
    assert [int(new) for _, new in numbers if new] == [*range(1, 202)]
    await file.locator(".line").last.locator(".numbers").click()
    await page.keyboard.type("Far from the change")
    await expect(file.locator("summary")).to_be_in_viewport()

    await page.get_by_label("Split view").check()
    await page.reload()
    old, new = [await page.locator(f"#file-1 .line.{side}").bounding_box() for side in ("removed", "added")]
    assert old["y"] == new["y"] and old["x"] + old["width"] <= new["x"]
    await press(page, "Ask for changes")
    assert "src/app/a.py:201: Far from the change\n> value_200 = compute(200)" in [it.text for it in await other.log(1)]


async def test_a_file_stays_viewed_until_it_changes(other, visit):
    page = await visit("/tickets/1", viewport=DESK)
    await page.keyboard.type("vv")
    await page.reload()
    await expect(page.locator("#progress")).to_have_text("2 of 3 viewed")
    await expect(page.locator(".line:visible")).to_have_text(["one", "two"])
    await box(page, "Note").fill("Again")
    await press(page, "Ask for changes")
    await settle(other)
    await page.get_by_role("link", name="Show the whole diff").click()
    await expect(page.locator(".tree .is-viewed")).to_contain_text("a.py")


async def test_on_a_phone_the_decision_is_in_view_and_no_word_of_code_is_broken(other, visit):
    page = await visit("/tickets/1", has_touch=True, is_mobile=True)
    await expect(page.get_by_role("button", name="Approve")).to_be_in_viewport(ratio=1)
    line = page.locator(".line", has_text="first_that_matches")
    await line.scroll_into_view_if_needed()
    rows_of_each_word = """code => {
        const walker = document.createTreeWalker(code, NodeFilter.SHOW_TEXT), rows = [];
        while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/\\w+/g)) {
            const range = new Range();
            range.setStart(walker.currentNode, word.index);
            range.setEnd(walker.currentNode, word.index + word[0].length);
            rows.push([...range.getClientRects()].map(it => it.top));
        }
        return rows;
    }"""
    rows = await line.locator("code").evaluate(rows_of_each_word)
    assert len(rows) == 7 and {len(set(it)) for it in rows} == {1} and rows[0] != rows[-1]
    await line.locator(".numbers").tap()
    await expect(page.get_by_label("Comment on src/app/a.py:100")).to_be_focused()


async def test_more_context_has_no_password_and_no_other_file(project, site):
    commit(project, {"a.py": changed(at_1="key = 'hunter22'"), "secret.txt": "kept out\n"})
    asks = Ask(prompt="Key?", form=form_of(key={"type": "string", "format": "password"}))
    agent = in_a_worktree(asks, writes({"a.py": changed(at_1="key = 'hunter22'", at_100="")}))
    async with Orchestrator.open(project.folder, executors={"tree": agent}) as app:
        await app.submit("Change it")
        await settle(app)
        await app.answer("1.1", {"key": "hunter22"})
        changes = (await settle(app)).attentions[0].work.changes
    wanted = [("a.py", changes.snapshot), ("secret.txt", changes.snapshot), ("a.py", "HEAD")]
    pages = [await site("/tickets/1/lines", params={"path": path, "commit": commit}) for path, commit in wanted]
    assert [page.status_code for page in pages] == [200, 404, 409]
    assert "value_2 " in pages[0].text and "hunter22" not in pages[0].text
