"""`prepare` and the checks queue for heavy slots, and nothing starts on a machine that has no room."""

import pytest

from bide import Ready
from orchestrator import machine
from orchestrator.turn.place import preparing
from support.embedded import eventually, in_phase, running, script, settle
from support.processes import lines


def counted(tmp_path, seconds):
    """A command that writes down how many of its kind are running."""
    (folder := tmp_path / "running").mkdir(exist_ok=True)
    line = f"touch {folder}/$$; ls {folder} | wc -l >> {tmp_path}/counts; sleep {seconds}; rm {folder}/$$"
    return ["sh", "-c", line]


async def test_no_more_run_at_once_than_there_are_heavy_slots_and_waiting_takes_none_of_their_time(
    database, project, open_app, tmp_path
):
    command = counted(tmp_path, 0.5)
    project.write("bide.toml", f'heavy_slots = 2\n[checks.tests]\ncommand = {command}\ntimeout = "5s"')
    app = await open_app(slots=50, w=script(Ready(), checks=["tests"], prepare=command))
    for _ in range(24):
        await app.submit("job")
    await settle(app)
    assert [wait.work.checks[0].passed for wait in await app.inbox()] == [True] * 24
    assert (len(lines(tmp_path / "counts")), max(map(int, lines(tmp_path / "counts")))) == (48, 2)


@pytest.mark.parametrize("step", ["prepare", "check"])
async def test_they_hold_no_ordinary_slot(project, open_app, tmp_path, step):
    hangs = ["sh", "-c", f"touch {tmp_path}/began; sleep 600"]
    project.write("bide.toml", f"heavy_slots = 1\n[checks.tests]\ncommand = {hangs}")
    heavy = script(Ready(), **({"prepare": hangs} if step == "prepare" else {"checks": ["tests"]}))
    app = await open_app(slots=1, heavy=heavy, light=script(Ready()))
    for name in ("heavy", "heavy", "heavy", "light"):
        await app.submit("job", executor=name)
    async with running(app):
        await eventually((tmp_path / "began").exists)
        await in_phase(app, 4, "person/review")
        assert [ticket.phase for ticket in await app.ls()][:3] == ["working", "working/queued", "working/queued"]
        assert (await app.show(2)).waiting_for == {"prepare": "a slot", "check": "a slot for its checks"}[step]


async def test_prepared_tickets_still_work_within_the_ordinary_slots(project, open_app, tmp_path):
    async def works(turn):
        await (await turn.start_process(counted(tmp_path, 0.2))).wait()
        return Ready()

    app = await open_app(slots=1, w=script(works, prepare=["true"]))
    for _ in range(5):
        await app.submit("job")
    await settle(app)
    assert list(map(int, lines(tmp_path / "counts"))) == [1] * 5


async def test_nothing_starts_while_memory_is_short(project, open_app, monkeypatch, caplog):
    spare = [-1]
    monkeypatch.setattr(machine, "spare_memory", lambda: spare[0])
    app = await open_app(w=(worker := script(Ready())))
    await app.submit("job")
    async with running(app):
        await eventually(lambda: "memory is short" in caplog.text)
        assert worker.seen == [] and (await app.show(1)).phase == "working/queued"
        spare[0] = 1
        await in_phase(app, 1, "person/review")


def test_the_scheduler_raises_its_limit_on_open_files(project):
    project.write("bide.toml", 'executors.w = { kind = "shell", command = ["sh", "-c", "ulimit -Sn"] }')
    project.bide("submit", "job")
    project.wrapper = ["sh", "-c", 'ulimit -n 2000 && ulimit -Sn 256 && exec "$@"', "sh"]
    assert project.settle()["result"]["output"] == "2000"


@pytest.mark.parametrize(
    ("error", "tries"),
    [("error: operation timed out", 3), ("ETIMEDOUT", 3), ("ERR_SOCKET_TIMEOUT", 3), ("no pytest-timeout", 1)],
)
async def test_only_a_download_that_broke_off_is_tried_again(open_app, monkeypatch, tmp_path, error, tries):
    monkeypatch.setattr(preparing, "SECONDS_BEFORE_EACH_RETRY", (0, 0))
    line = f"echo >> {tmp_path}/tries; [ $(wc -l < {tmp_path}/tries) -ge 3 ] || {{ echo {error}; exit 1; }}"
    app = await open_app(w=script(Ready(), prepare=["sh", "-c", line]))
    await app.submit("job")
    assert (await settle(app)).phase == ("person/review" if tries == 3 else "person/failed")
    assert len(lines(tmp_path / "tries")) == tries
