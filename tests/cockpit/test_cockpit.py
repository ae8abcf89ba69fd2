import asyncio
import os
import re
from contextlib import suppress
from pathlib import Path

from textual import events

from orchestrator.service.tickets import Submission
from schemas.actors import Actor
from support.embedded import eventually, running, script, service_of, settle
from support.waits import form_of, under_review, waiting

SIZE = form_of(size={"enum": ["small", "large"]})
MIXED = [
    *[{"run": "npm install"}] * 4,
    *({"run": f"make build{n}"} for n in range(4)),
    *[{"ask": "Which size?", "form": SIZE}] * 3,
    {"ask": "Ship it?", "form": form_of(ship={"type": "boolean"})},
    {"ask": "Which name?"},
    *[{"blocked": "No network"}] * 2,
    *[{}] * 5,
]


async def check_snapshot(name, person):
    """BIDE_TEST_UPDATE=1 rewrites them."""

    def timeless():
        text = re.sub(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d", lambda found: "#" * len(found[0]), person.screen)
        return re.sub(r" +", " ", re.sub(r"\b[\d.]+[sm]\b", "AGE", text)) + "\n"

    file = Path(__file__).with_name("snapshots") / f"{name}.txt"
    if os.environ.get("BIDE_TEST_UPDATE"):
        await person.pilot.pause(1)
        file.write_text(timeless())
    with suppress(TimeoutError):
        await eventually(lambda: timeless() == file.read_text(), patience=10)
    assert timeless() == file.read_text()


async def test_twenty_mixed_attentions_take_sixteen_keys_and_one_word(app, cockpit):
    await waiting(app, *MIXED)
    async with cockpit() as person:
        await person.sees("4 tickets together")
        await check_snapshot("group", person)
        for card in ("approval for 4", "5.1", "6.1", "7.1", "8.1"):
            await person.presses("a", at=card)
        await person.presses("2", at="question for 3")
        await person.presses("1", at="12.1")
        await person.presses("enter", "A", "d", "a", "enter", at="13.1")
        for ticket in range(14, 21):
            await person.presses("a", at=f"{ticket}.1")
        await person.sees("Nothing is waiting")
    assert person.keys - len("Ada") == 16 and await app.inbox() == []
    assert [(await app.show(n)).state for n in (11, 12, 13)] == [{"size": "large"}, {"ship": True}, {"text": "Ada"}]


async def test_a_form_is_real_controls_and_chinese_fits(app, cockpit):
    several = {"type": "array", "items": {"enum": ["甲", "乙"]}}
    form = form_of(count={"type": "integer"}, tags=several, key={"type": "string", "format": "password"})
    await waiting(app, {"ask": "请选择 [red]配置[/]\x1b[2J", "form": form}, title="迁移数据库，并且保留所有旧的记录")
    async with cockpit() as person:
        await person.presses("enter", "x", "enter", "down", "space", "enter", *"hunter2", "enter", at="1.1")
        await person.sees("whole number")
        person.pilot.app.clear_notifications()
        await eventually(lambda: not person.pilot.app.screen.query("Toast"))
        await person.presses("escape", "enter", "backspace", "3", "escape")
        await check_snapshot("form", person)
        await person.presses(*["enter"] * 4)
        await person.sees("Answered 1.1")
    assert (await app.show(1)).state == {"count": 3, "tags": ["乙"]}


async def test_what_holds_up_most_comes_first_but_never_takes_the_cursor(app, cockpit):
    await waiting(app, {"run": "first"})
    async with cockpit() as person:
        rings = []
        person.pilot.app.bell = lambda: rings.append(1)
        await person.sees("1.1 approval")
        await waiting(app, {"run": "urgent"}, {"run": "first"})
        await app.submit("Later", after=2)
        await person.sees("holds up 1")
        assert person.screen.index("urgent") < person.screen.index("first") and rings
        await person.presses("a", at="1.1")
        await person.sees("Approved 1.1.")
    assert [attention.id for attention in await app.inbox()] == ["2.1", "3.1"]


async def test_keys_from_before_a_card_appeared_are_dropped_and_enter_never_approves(app, cockpit):
    await waiting(app, {"run": "one"}, {"run": "two"})
    async with cockpit() as person:
        await person.presses("enter", "space", at="1.1")
        for _ in "aa":
            person.pilot.app.post_message(events.Key("a", "a"))
        await person.presses("?", at="2.1")
        await person.sees("Keys")
    assert [attention.id for attention in await app.inbox()] == ["2.1"]


async def test_fast_typing_goes_into_the_dialog_that_it_opened(app, cockpit):
    await waiting(app, {"run": "one"})
    async with cockpit() as person:
        await person.presses(at="1.1")
        for key in [*"raxa", "enter"]:
            person.pilot.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await person.sees("Rejected 1.1")
    assert (await app.log(1))[-1].text == "axa"


async def test_half_typed_text_outlasts_updates_and_another_persons_answer(app, cockpit):
    await waiting(app, {"ask": "Which name?"}, {"run": "other"})
    async with cockpit() as person:
        await person.presses("enter", *"half", "escape", "j", at="1.1")
        await person.presses("k", at="2.1")
        await app.answer("1.1", "whole", by="someone")
        await person.sees("already answered by someone")
        assert "half" in person.screen and "─ 1.1 question" in person.screen


async def test_edit_always_and_taking_a_group_apart(app, cockpit, project):
    await waiting(app, *[{"run": "make all"}] * 2)
    async with cockpit() as person:
        await person.presses("g", at="approval for 2")
        await person.presses("e", "enter", at="1.1")
        await person.sees("Nothing is changed")
        await person.presses("s", "enter")
        await person.presses("w", at="2.1")
        await person.presses("y", at="Approve, and add")
        await person.sees("Nothing is waiting")
    assert (await settle(app)).result == {"command": "make alls"} and "make all" in (
        project / "policy.toml"
    ).read_text()


async def test_one_key_allows_similar_commands_and_only_where_the_card_offers_it(app, cockpit):
    await waiting(app, {"run": "python x.py"}, {"run": "ruff check src"})
    async with cockpit() as person:
        await person.presses("l", "j", at="1.1")
        await person.sees("ruff check")
        await person.presses("l", at="2.1")
        await person.sees("Approved 2.1")
    assert [attention.id for attention in await app.inbox()] == ["1.1"]
    assert (await settle(app, 2)).result == {"command": "ruff check src"}
    assert any("rest of the ticket" in event.text for event in await app.log(2))


async def test_submit_message_fork_pause_stop_and_filter(app, cockpit):
    await waiting(app, {"blocked": "Stuck"})
    async with cockpit() as person:
        await person.presses("f", "enter", at="1.1")
        await person.sees("2.1 is in the inbox")
        await person.presses("m", *"go", "enter", at="1.1")
        await person.presses("x", "y", at="2.1")
        await person.sees("Stopped ticket 2")
        await person.presses("s", *"New", "enter")
        await person.sees("Submitted ticket 3")
        await person.presses("t", "slash", *"NEW", "enter")
        await person.presses("p", at="3 working/queued")
        await person.sees("Paused ticket 3")
    assert [t.phase for t in await app.ls(all=True)] == ["working/queued", "ended/cancelled", "person/blocked"]


async def test_history_is_live_among_ten_thousand_tickets(app, cockpit):
    await service_of(app).tickets.submit_many(
        [Submission({"title": f"Job {n}"}) for n in range(10_000)], Actor("person", "test")
    )
    async with cockpit() as person:
        await person.presses("t", "J")
        await person.sees("─ 21 working/queued")
        await app.note(21, "Fresh output")
        await person.sees("Fresh output")
        assert len(person.pilot.app.listing.tickets) < 100


async def test_a_message_does_not_answer_a_question_that_opened_while_it_was_typed(app, cockpit):
    await app.submit("Busy", data={"ask": "Drop the table?"})
    async with cockpit() as person:
        await person.presses("t")
        await person.presses("m", *"yes", at="1 working/queued")
        await settle(app)
        await person.presses("enter")
        await person.sees("has opened: Drop the table?")
        assert [attention.id for attention in await app.inbox()] == ["1.1"]
        await person.presses("enter")
        await person.sees("Sent to ticket 1")
    assert (await app.show(1)).state == {"text": "yes"}


async def test_approving_asks_about_edits_made_by_hand_and_c_includes_them(project, app, cockpit):
    file = await under_review(project, app)
    async with cockpit() as person:
        await person.sees("a.txt  +1 -1")
        file.write_text("by hand\n")
        await person.presses("a", at="1.1 review")
        await person.sees("Approve without the edits made by hand?")
        await person.presses("n", "c")
        await person.sees("Rechecking ticket 1.")
    await settle(app)
    assert "+by hand" in project.bide("diff", 1).out


async def test_the_transcript_is_under_the_card_and_on_a_page_of_its_own(app, cockpit):
    await waiting(app, {"says": ["I looked [bold]everywhere"], "blocked": "No network"})
    async with cockpit() as person:
        await person.sees("I looked [bold]everywhere")
        await person.presses("T", at="1.1")
        await person.sees("The transcript of ticket 1")
        await person.sees("I looked [bold]everywhere")


TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1\n\nKeyError: 1'


async def paste(person, text):
    person.pilot.app.post_message(events.Paste(text.replace("\n", "\r")))
    await person.pilot.pause()


async def test_a_paste_of_many_lines_arrives_whole_in_a_message_an_answer_and_a_password(app, cockpit):
    secret = form_of(key={"type": "string", "format": "password"})
    await waiting(app, {"blocked": "No network"}, {"ask": "What broke?"}, {"ask": "Key?", "form": secret})
    async with cockpit() as person:
        await person.presses("m", at="1.1")
        await paste(person, TRACEBACK)
        await person.presses("ctrl+j", "!", "enter")
        for card in ("2.1", "3.1"):
            await person.presses("enter", at=card)
            await paste(person, TRACEBACK)
            await person.presses("enter")
        await person.sees("Nothing is waiting")
    message, answer, password = [(await settle(app, ticket)).result[0] for ticket in (1, 2, 3)]
    assert message["text"] == f"{TRACEBACK}\n!"
    assert (answer["values"], password["values"]) == ({"text": TRACEBACK}, {"key": TRACEBACK})


async def test_a_ticket_is_submitted_with_its_options_edited_and_followed_up(app, cockpit):
    await waiting(app, {"blocked": "No network"})
    async with cockpit() as person:
        await person.presses("s", *"New", *["tab"] * 5, *"a,b", "tab", "x", "enter")
        await person.sees("'x' is not a whole number")
        await person.presses("backspace", "5", "tab", "1", "enter")
        await person.sees("Submitted ticket 2")
        await person.presses("E", "!", "tab", "tab", "tab", "c", "enter", at="1.1")
        await person.sees("Edited ticket 1")
        await person.presses("F", *"Again", "enter", at="1.1")
        await person.sees("Retrying ticket 1")
    first, second = await app.ls()
    assert (first.title, first.labels, (await app.log(1))[-1].text) == ("A ticket!", ["c"], "Again")
    assert (second.labels, second.priority, second.after) == (["a", "b"], 5, [1])


async def test_a_working_tickets_card_keeps_to_its_latest_lines_unless_it_is_scrolled_up(open_app, cockpit):
    lines = asyncio.Queue()

    async def talk(turn):
        while True:
            turn.transcribe("text", await lines.get())

    app = await open_app(talker=script(talk))
    await app.submit("Talks", body="A long body.\n" * 30)
    for number in range(40):
        lines.put_nowait(f"Line {number}.")
    async with running(app), cockpit() as person:
        await person.presses("t")
        await person.sees("Line 39.")
        lines.put_nowait("The latest.")
        await person.sees("The latest.")
        await person.presses("b")
        lines.put_nowait("Unseen.")
        await eventually(lambda: "Unseen." in str(person.pilot.app.query_one("#history").content))
        await person.pilot.pause()
        assert "Unseen." not in person.screen
        await person.pilot.resize_terminal(80, 200)
        await person.sees("─╮\n│ Executor")


async def test_a_key_shows_the_digest(app, cockpit):
    await waiting(app, {"ask": "Which one?"})
    async with cockpit() as person:
        await person.presses("D", at="1.1")
        await person.sees("Waiting for you: 1")
        assert "0 landed, 1 waiting" in person.screen
