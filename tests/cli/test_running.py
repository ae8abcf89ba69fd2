"""`run`, `shutdown`, and the commands that watch."""

import signal

from bide import Blocked
from support.project import until

NO_SCHEDULER = "No scheduler is running"


async def test_whatever_leaves_work_queued_says_when_no_scheduler_is_running(project, asking, ticket_that):
    await asking()
    await ticket_that(Blocked(reason="Stuck"))
    assert project.bide("note", 2, "Nothing to run").err == ""
    for words in (["answer", "1.1", "This"], ["say", 2, "Go on"], ["submit", "T", "--json"], ["ls"], ["inbox"]):
        assert NO_SCHEDULER in project.bide(*words).err, words


def test_a_detached_scheduler_works_until_it_is_shut_down(project, app):
    first = project.json("run", "--detach")
    try:
        assert first["started"] and project.json("run", "--detach") == {"pid": first["pid"], "started": False}
        assert project.bide("submit", "A ticket").err == ""
        assert project.json("wait", 1)["phase"] == "ended/succeeded"
    finally:
        stopped = project.json("shutdown")
    assert stopped == {"stopped": 1}
    assert NO_SCHEDULER in project.bide("shutdown").out


def test_the_cockpit_leaves_its_scheduler_running_and_says_so(project, app, terminal):
    try:
        terminal().expect("Inbox").press("q").expect("The scheduler is still running").expect("bide shutdown").finish()
        assert project.bide("submit", "A ticket").err == ""
        assert project.json("wait", 1)["phase"] == "ended/succeeded"

        second = terminal().expect("Inbox")
        assert project.json("shutdown") == {"stopped": 1}
        assert "still running" not in second.expect("No scheduler").press("q").finish().text
    finally:
        project.bide("shutdown")


async def test_in_a_pipe_run_prints_plain_lines_and_a_summary(project, app):
    await app.submit("A ticket")
    printed = project.bide("run", "--until-idle").out
    assert "\x1b" not in printed and "#1   ended       succeeded" in printed
    assert printed.endswith("0 waiting for you.\n")


async def test_on_a_terminal_run_is_live_and_ctrl_c_requeues_the_turn(project, app, terminal):
    slow = '[executors.slow]\nkind = "shell"\ncommand = ["sh", "-c", "echo $((6 * 7))nd; sleep 600"]\n'
    project.write("bide.toml", f'grace = "0s"\n{slow}')
    await app.submit("Takes a while")
    live = terminal("run").expect("42nd").expect("1 working")
    live.press("\x03").expect("Stopping").expect("0 working, 1 queued").finish()
    assert (await app.show(1)).phase == "working/queued"


async def test_pause_all_holds_work_until_resume_all(project, app):
    await app.submit("A ticket")
    assert len(project.json("pause", "--all")["holds"]) == 1
    assert project.json("run", "--until-idle") == {"phases": {"working/queued": 1}}
    assert "bide resume --all" in project.bide("ls").out
    assert project.json("resume", "--all") == {"holds": []}


async def test_log_follow_prints_events_as_they_come_until_the_ticket_ends(project, app):
    await app.submit("A ticket")
    patient, impatient = project.start("log", 1, "--follow"), project.start("log", 1, "--follow")
    until(lambda: "submitted" in patient.out and "submitted" in impatient.out)
    assert impatient.kill(signal.SIGINT).wait().status == 130
    await app.stop(1)
    assert patient.wait().status == 0 and "cancelled" in patient.out.splitlines()[-1]
