"""A flow's process is forked from a warm one, and is otherwise like one that was started afresh."""

import os
import signal
import sys

import pytest

from support.embedded import eventually, running
from support.processes import alive, lines

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks them.")


async def results_of(app, count=1):
    return [(await app.wait((await app.submit("job")).id)).result for _ in range(count)]


async def test_each_turn_has_a_process_of_its_own_and_reads_the_code_afresh(project, open_app, monkeypatch):
    source = """
import atexit, os, random, sys
import helper
os.environ["LEFT"] = os.environ.get("LEFT", "") + "x"
unclosed = open("unclosed", "w")

async def run(job):
    atexit.register(print, "at exit", file=unclosed)
    return dict(version=[VERSION, helper.VERSION], left=os.environ["LEFT"], parent=os.getppid(), pid=os.getpid(),
                random=random.random(), place=[os.getcwd(), os.environ["BIDE_TICKET"]], given=os.environ.get("GIVEN"))
"""
    project.write("helper.py", "VERSION = 1")
    project.flow(source.replace("[VERSION", "[1"))
    app = await open_app()
    async with running(app):
        (first,) = await results_of(app)
        project.write("helper.py", "VERSION = 22")
        project.flow(source.replace("[VERSION", "[2"))
        (second,) = await results_of(app)
        monkeypatch.setenv("GIVEN", "later")
        (third,) = await results_of(app)
    assert (first["version"], second["version"], second["left"], third["given"]) == ([1, 1], [2, 22], "x", "later")
    assert first["parent"] == second["parent"] != os.getpid()
    assert first["pid"] != second["pid"] and first["random"] != second["random"]
    assert second["place"] == [str(project.work / "workspaces/2"), "2"]
    assert lines(project.work / "workspaces/2/unclosed") == ["at exit"]
    assert not alive(first["parent"]) and not alive(third["parent"])


async def test_what_a_flow_forks_and_sets_free_ends_with_its_turn(project, open_app):
    project.flow(
        """
import os, time

async def run(job):
    read, write = os.pipe()
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            os.write(write, str(os.getpid()).encode())
            time.sleep(600)
        os._exit(0)
    os.wait()
    return int(os.read(read, 20))
"""
    )
    app = await open_app()
    async with running(app):
        (daemon,) = await results_of(app)
        assert not alive(daemon)


async def test_a_child_that_exits_is_reported_and_a_warm_process_that_dies_is_replaced(project, open_app):
    project.flow(
        """
import os, pathlib, time

async def run(job):
    if job.ticket.id == 1:
        print("last words")
        os._exit(7)
    if job.ticket.id == 2:
        pathlib.Path(__file__).with_name("ids").write_text(f"{os.getppid()}\\n{os.getpid()}\\n")
        time.sleep(600)
    return "done"
"""
    )
    app = await open_app()
    async with running(app):
        await results_of(app)
        assert "status 7 and gave no report.\nlast words" in (await app.inbox())[0].prompt
        await app.submit("job")
        warm, child = await eventually(lambda: lines(project / "ids"))
        os.kill(int(warm), signal.SIGKILL)
        assert (await app.wait(2)).phase == "person/failed" and not alive(child)
        assert await results_of(app) == ["done"]
