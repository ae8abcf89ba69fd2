"""Real schedulers, killed and signalled."""

import random
import signal
import subprocess
import sys
import time

import pytest

from bide import Ask, Blocked, Failed, Ready, Waiting
from support.embedded import eventually, running, script, settle
from support.processes import alive, lines
from support.project import until


def shell(project, source, more=""):
    project.write("job.sh", source)
    table = '[executors.job]\nkind = "shell"\ncommand = ["sh", "job.sh"]\nworkspace = "project"'
    project.write("bide.toml", f"{more}\n{table}")


def stdio(project, source, more=""):
    shell(project, source, more)
    project.write("bide.toml", (project / "bide.toml").read_text().replace('"shell"', '"stdio"'))


async def test_a_kill_leaves_every_wait_as_it_was(project, open_app):
    reports = [Ask(prompt="?"), Ready(), Blocked(reason="x"), Failed(error="x"), Waiting()]
    stdio(project, 'read turn\necho "$turn" | sed \'s/.*"body":"//; s/","data".*//; s/\\\\//g\'')
    app = await open_app()
    scheduler = project.start("run")
    for report in reports:
        await app.submit("job", body=report.model_dump_json())

    async def all_waiting():
        return not await app.ls(phase="working")

    await eventually(all_waiting)
    before = await app.ls()
    scheduler.kill().wait()
    project.bide("run", "--until-idle")
    assert await app.ls() == before
    assert [t.phase for t in before] == ["person/answer", "person/review", "person/blocked", "person/failed", "idle"]
    assert (await app.answer("1.1", "yes")).phase == "working/queued"
    assert (await app.stop(3)).phase == "ended/cancelled"


def test_a_deploy_cut_off_by_a_kill_runs_again_only_when_a_person_says_so(project):
    shell(project, "echo $$ >> runs\n[ -e finish ] || sleep 600")
    project.bide("submit", "deploy")
    scheduler = project.start("run")
    (pid,) = until(lambda: lines(project / "runs"))
    scheduler.kill().wait()
    assert alive(pid)
    (attention,) = project.settle()["attentions"]
    assert (attention["rule"], alive(pid), lines(project / "runs")) == ("guard:cut-off", False, [pid])
    project.write("finish", "")
    project.bide("approve", attention["id"])
    assert (project.settle()["phase"], len(lines(project / "runs"))) == ("ended/succeeded", 2)


def test_three_crashes_in_a_row_are_a_failure(project):
    stdio(project, 'read turn\necho "$turn" >> turns\nsleep 600')
    project.bide("submit", "job")
    for count in (1, 2, 3):
        scheduler = project.start("run")
        until(lambda count=count: len(lines(project / "turns")) == count)
        scheduler.kill().wait()
    assert "died during 3 turns" in project.settle()["attentions"][0]["prompt"]
    assert ['"recovery"' in turn for turn in lines(project / "turns")] == [False, True, True]


def test_kills_around_a_launch_never_leave_two_live_executors(project):
    check = 'for pid in $(cat pids); do case "$(ps -o stat= -p $pid)" in ""|Z*) ;; *) echo $pid >> twins;; esac; done'
    stdio(project, f"{check}\necho $$ >> pids\nexec sleep 600", 'grace = "0s"')
    project.write("pids", "")
    project.write("policy.toml", '[defaults.failed]\nstrength = "none"')
    project.bide("submit", "job")
    chance = random.Random(1)
    for attempt in range(20):
        project.bide("retry", 1)
        launched, scheduler = len(lines(project / "pids")), project.start("run")
        until(lambda scheduler=scheduler: "started" in scheduler.out or any((project / ".bide/schedulers").glob("*")))
        if attempt % 5 == 0:  # However slow the machine is, some kills come after a launch.
            until(lambda launched=launched: len(lines(project / "pids")) > launched)
        time.sleep(chance.uniform(0, 0.4))
        scheduler.kill().wait()
    project.bide("stop", 1)
    project.bide("run", "--until-idle")
    assert lines(project / "pids")
    assert (lines(project / "twins"), any(map(alive, lines(project / "pids")))) == ([], False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_drains_and_costs_no_retry(project, number):
    source = 'echo $$ >> runs\n[ -e finish ] || exec sleep 600\necho \'{"type": "ready"}\''
    stdio(project, source, 'grace = "100ms"')
    project.bide("submit", "job")
    scheduler = project.start("run")
    (pid,) = until(lambda: lines(project / "runs"))
    assert (scheduler.kill(number).wait().status, alive(pid)) == (0, False)
    project.write("finish", "")
    assert [attention["id"] + attention["kind"] for attention in project.settle()["attentions"]] == ["1.1review"]


async def test_a_stubborn_grandchild_is_ended_and_its_namesake_is_not(project, open_app):
    source = """
        import os, signal, time
        if os.fork() == 0:
            os.setsid()
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            if os.fork() == 0:
                print(os.getpid(), file=open("pid", "w"), flush=True)
                time.sleep(600)
        """
    project.write("stubborn.py", source)
    shell(project, f"{sys.executable} stubborn.py\nwhile [ ! -s pid ]; do sleep 0.05; done")
    with subprocess.Popen([sys.executable, "-c", "input()", "stubborn.py"], stdin=subprocess.PIPE) as namesake:
        app = await open_app()
        await app.submit("job")
        assert (await settle(app)).phase == "ended/succeeded"
        assert (alive(lines(project / "pid")[0]), alive(namesake.pid)) == (False, True)
        namesake.communicate(b"\n")


async def test_fifty_floods_of_output_hold_up_no_command(project, open_app):
    shell(project, "echo $$ >> pids\nexec yes flood")
    app = await open_app(slots=60, asker=script(Ask(prompt="?"), Ready()))
    await app.submit("ask", executor="asker")
    for _ in range(50):
        await app.submit("flood", executor="job")
    other = await open_app()
    async with running(app):
        await eventually(lambda: len(lines(project / "pids")) == 50)
        assert len(await other.ls()) == 51
        await other.answer((await other.wait(1)).attentions[0].id, "go")
        assert (await other.wait(1)).phase == "person/review"
        assert (await other.stop(2)).phase == "ended/cancelled"
    assert sum(len(event.text) for event in await app.log(3)) < 1_100_000
    assert not any(map(alive, lines(project / "pids")))
