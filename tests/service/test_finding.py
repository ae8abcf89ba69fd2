import pytest

from bide import BideError, Ready
from schemas.tickets import TicketFilter
from support.embedded import script, service_of, settle

TICKETS = [
    ("Fix the flaky LOGIN test", "It times out in auth_service.py, 100% of the time."),
    ("修复数据库连接超时", "用户登录API时出错"),
    ("Straße umbenennen", "Café, ΟΔΟΣ, Ошибка, İstanbul, Łódź, مَرْحَبًا: don’t ship v7.2.3"),
    ("ログイン画面のエラー", "हिन्दी में खोज, ทดสอบระบบ, 로그인을 🐛"),
]
SEARCHES = {
    "login FLAKY": [1],
    "flak": [1],
    "service.py auth": [1],
    "flaky 数据库": [],
    "数据库": [2],
    "超时 登录": [2],
    "时": [2],
    "ａｐｉ": [2],
    "库数据": [],
    "STRASSE cafe οδος ОШИБКА istanbul": [3],
    "lodz مرحبا dont don't 7.2": [3],
    "エラー": [4],
    "हिन्दी": [4],
    "ระบบ": [4],
    "로그인": [4],
    "🐛": [4],
    "100%": [1],
    "%": [],
    "\"login\" OR 'x' \\ NEAR(a b) *:& \0": [],
    " ": [1, 2, 3, 4],
}


async def found(app, **wanted):
    return [ticket.id for ticket in await app.ls(all=True, **wanted)]


async def test_all_the_words_are_found_in_any_script_and_letter_case(database, open_app):
    app = await open_app(agent=script(Ready()))
    for title, body in TICKETS:
        await app.submit(title, body=body)
    assert {words: await found(app, search=words) for words in SEARCHES} == SEARCHES
    with pytest.raises(BideError, match="500 characters"):
        await app.ls(search="word " * 200)


async def test_a_search_follows_edits_and_summaries_and_combines_with_filters(database, open_app):
    app = await open_app(agent=script(Ready(summary="Raised the timeout.")), other=script(Ready()))
    await app.submit("Old title", executor="agent", labels="bug", body=" ".join(f"w{n}" for n in range(200_000)))
    await app.submit("New too", executor="other")
    await app.edit(1, title="New title")
    await settle(app)
    assert [await found(app, search=words) for words in ("old", "new", "timeout title w999")] == [[], [1, 2], [1]]
    assert await found(app, search="new", executor="Other") == [2]
    assert await found(app, search="new", label="bug") == await found(app, search="new", limit=1) == [1]


async def test_pages_have_every_match_once_in_either_order(database, open_app, monkeypatch):
    monkeypatch.setattr("orchestrator.store.reading.finding._FIRST_FEW", 4)
    app = await open_app(agent=script(Ready()))
    for number in range(1, 21):
        await app.submit("match" if number % 3 != 1 else "other")
    for newest_first in (False, True):
        seen, page = [], service_of(app).tickets.page
        while more := await page(TicketFilter(search="match"), 5, seen[-1] if seen else 0, newest_first):
            seen += [ticket.id for ticket in more]
        assert seen == sorted((number for number in range(1, 21) if number % 3 != 1), reverse=newest_first)
