"""What a turn's processes leave behind, and how they are ended."""

import anyio
import psutil
import pytest

from bide import Ready
from support.embedded import script, settle
from support.processes import alive
from support.project import until

SLOW_TO_EXIT = """
import json, signal, sys, time
from pathlib import Path

def send(**line):
    print(json.dumps(line), flush=True)

def leave(*_):
    print("saving", file=sys.stderr, flush=True)
    time.sleep(0.5)
    send(type="usage", cost=2)
    send(type="progress", text="last words")
    sys.exit()

input()
signal.signal(signal.SIGTERM, leave)
send(type="usage", cost=1)
Path("running").touch()
time.sleep(600)
"""


def test_a_paused_program_that_is_slow_to_exit_keeps_its_cost_and_its_last_output(project):
    project.write("slow.py", SLOW_TO_EXIT)
    project.write("bide.toml", '[executors.s]\nkind = "stdio"\ncommand = ["python3", "slow.py"]\nworkspace = "project"')
    project.bide("submit", "job")
    scheduler = project.start("run", "--until-idle")
    until((project / "running").exists)
    project.bide("pause", 1)
    scheduler.wait()
    assert project.json("show", 1)["usage"]["cost"] == 3
    assert {"saving", "last words"} <= {event["text"] for event in project.json("log", 1)}


async def test_of_two_processes_started_at_once_the_first_to_exit_leaves_the_other(open_app):
    async def both(turn):
        statuses = {}

        async def run(name, line):
            statuses[name] = await (await turn.start_process(["sh", "-c", line])).wait()
            (turn.workspace / name).touch()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run, "quick", "true")
            tasks.start_soon(run, "slow", "until [ -e quick ]; do sleep 0.05; done")
        return Ready(result=statuses)

    app = await open_app(worker=script(both))
    await app.submit("job")
    assert (await settle(app)).result == {"quick": 0, "slow": 0}


@pytest.mark.parametrize("error", [SystemError, psutil.AccessDenied])
async def test_a_process_whose_environment_cannot_be_read_is_skipped(open_app, monkeypatch, error):
    async def leave_one_behind(turn):
        process = await turn.start_process(["sh", "-c", "sleep 600 & echo $!"])
        await process.wait()
        return Ready(result=process.tail())

    def refuse(_):
        raise error()

    monkeypatch.setattr(psutil.Process, "environ", refuse)
    app = await open_app(worker=script(leave_one_behind))
    await app.submit("job")
    async with await anyio.open_process(["sleep", "600"], start_new_session=True) as stranger:
        ticket, was_spared = await settle(app), alive(stranger.pid)
        stranger.kill()
    assert (ticket.phase, alive(ticket.result), was_spared) == ("person/review", False, True)
