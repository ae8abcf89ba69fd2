"""What a person reads: the next step, text that stays text, and terminals of any kind."""

import os
import re
import subprocess
import sys

import pytest
from rich.cells import cell_len

from bide import Action, Ask
from support.embedded import script, settle
from support.steps import DEPLOY, act

TRICKY = "[red]x[/red] [/nope] :smile: \x1b]0;title\x07\x1b[2K\u202e"
AS_SHOWN = r"[red]x[/red] [/nope] :smile: \x1b]0;title\x07\x1b[2K\u202e"
COLOUR = re.compile(r"\x1b\[[\d;]*3\dm")


async def test_show_says_why_a_ticket_waits_and_what_to_type(project, ticket_that):
    project.write("policy.toml", '[[rule]]\nname = "careful"\non = "action"\nstrength = "soft"\ntimeout = "4h"\n')
    await ticket_that(act(DEPLOY, []))
    shown = project.bide("show", 1).out
    for part in (
        "target: staging",
        "It opened ",
        "the rule careful",
        "it expires",
        "Next: bide approve 1.1",
    ):
        assert part in shown


async def test_show_says_whether_the_reply_has_reached_the_executor(project, app, open_app, asking):
    await asking()
    await app.answer("1.1", "That one")
    shown = project.bide("show", "1.1")
    assert "not yet read by the executor" in shown.out and "1.1 was already answered" in shown.err
    await settle(await open_app(scripted=script(Ask(prompt="And then?"))))
    assert "has reached the executor" in project.bide("show", 1, "--verbose").out


async def test_markup_and_escapes_are_shown_and_take_no_effect(terminal, ticket_that):
    await ticket_that(act(Action(tool="run", args={"command": TRICKY}), []), title=TRICKY, body=TRICKY)
    for words, times in [(["ls"], 2), (["inbox", "--limit", 1], 2), (["show", 1], 4), (["log", 1], 2)]:
        screen = terminal(*words, columns=200).finish()
        assert screen.text.count(AS_SHOWN) >= times, screen.text
        assert not any(hidden in screen.raw for hidden in ("\x1b]", "\x07", "\x1b[2K", "\u202e"))


async def test_a_line_of_a_message_cannot_pass_for_an_event(project, app):
    await app.submit("A ticket")
    await app.note(1, "Fine\n12:00:00 approved    1.1")
    assert re.search(r"(?m)^ +12:00:00 approved", project.bide("log", 1).out)


async def test_a_narrow_card_shortens_nothing_that_is_being_approved(terminal, ticket_that):
    await ticket_that(act(Action(tool="run", args={"command": "§" * 5000}, diff="+" + "¶" * 500), []))
    shown = terminal("show", 1, columns=50).finish().text
    assert (shown.count("§"), shown.count("¶")) == (5000, 500)


async def test_a_table_that_has_room_shortens_no_heading(terminal, ticket_that):
    await ticket_that(Ask(prompt="Why?"))
    heading = terminal("ls", columns=120).finish().text.splitlines()[0]
    assert heading.split() == ["ID", "PHASE", "EXECUTOR", "TITLE", "SINCE", "LATEST"]


@pytest.mark.parametrize("columns", [50, 80])
async def test_a_table_of_chinese_titles_fits_the_terminal(terminal, ticket_that, columns):
    await ticket_that(Ask(prompt="哪一个？" * 20), title="把产品名称中的材料拆分出来" * 5)
    _, row = terminal("ls", columns=columns).finish().text.splitlines()
    assert cell_len(row) <= columns and all(part in row for part in ("person/answer", "把产品名称", "1.1 哪一个"))


async def test_colour_is_for_terminals_that_want_it(project, terminal, asking):
    await asking()
    assert COLOUR.search(terminal("ls").finish().raw)
    assert not COLOUR.search(terminal("ls", NO_COLOR="1").finish().raw)
    piped = project.bide("inbox").out
    assert "\x1b" not in piped and " \n" not in piped and "bide show 1" in piped


async def test_a_closed_pipe_ends_the_scheduler_once_it_has_drained(project, app):
    await app.submit("A ticket")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "orchestrator.ui.cli.main", "run"]
    ended = subprocess.run(command, cwd=project.folder, stdout=writer, stderr=subprocess.PIPE, timeout=90)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert (await app.show(1)).phase == "ended/succeeded"


def redirected(project, line):
    command = ["sh", "-c", f'"$0" -P -c "from orchestrator.ui.cli.client import main; main()" {line}', sys.executable]
    ended = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    return ended.returncode, ended.stderr


async def test_a_closed_stream_is_taken_for_the_null_device(project, app):
    assert redirected(project, "submit One <&- >&- 2>&-") == (0, "")
    assert (await app.show(1)).title == "One"
    assert redirected(project, "log 1 <&- >&-") == (0, "")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has /dev/full.")
async def test_output_that_cannot_be_written_is_reported_and_a_lost_warning_stops_nothing(project, app):
    for words in ("ls", "ls --json", "show 9 --json", "--help"):
        status, said = redirected(project, f"{words} >/dev/full")
        assert status == 1 and said.startswith("Standard output could not be written: No space left on device.")
        assert said.count("\n") == 1
    assert redirected(project, "submit One 2>/dev/full") == (0, "")


async def test_a_title_that_the_output_cannot_encode_is_escaped(project, app):
    await app.submit("你好")
    command, env = [sys.executable, "-m", "orchestrator.ui.cli.main", "ls"], os.environ | {"PYTHONIOENCODING": "ascii"}
    assert rb"\u4f60\u597d" in subprocess.check_output(command, cwd=project.folder, env=env)
