import asyncio
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from bide import BideError, Ready
from orchestrator.config.schedules import Schedule
from schemas.text.durations import time_ahead
from support.embedded import eventually, running, script, settle

HOURLY = '[schedules.tidy]\ncron = "@hourly"\ntitle = "Tidy up"\nlabel = "chore"\npriority = 2'
BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture(autouse=True)
def just_past_the_hour(clock):
    clock.advance(minutes=61 - clock().minute)


async def after(app, clock, **time):
    clock.advance(**time)
    await app.run(until_idle=True)
    return await app.ls(all=True)


async def test_one_run_catches_up_and_none_starts_while_the_last_is_open(database, project, open_app, clock):
    project.write("bide.toml", HOURLY)
    app = await open_app(w=script(Ready()))
    assert await after(app, clock, minutes=0) == []
    (first,) = await after(app, clock, days=3)
    assert (first.title, first.labels, first.priority, first.phase) == ("Tidy up", ["chore"], 2, "person/review")
    assert (await app.log(1))[0].by == "schedule tidy"

    assert len(await after(app, clock, hours=1)) == 1
    await app.approve("1.1")
    assert len(await after(app, clock, minutes=1)) == 1
    assert len(await after(await open_app(w=script(Ready())), clock, hours=1)) == 2


async def test_several_schedulers_make_each_run_once(database, project, open_app, clock):
    project.write("bide.toml", HOURLY)
    project.write("policy.toml", '[defaults.ready]\nstrength = "none"')
    apps = [await open_app(w=script(Ready())) for _ in range(3)]
    for runs in range(4):
        await asyncio.gather(*(app.run(until_idle=True) for app in apps))
        assert len(await apps[0].ls(all=True)) == runs
        clock.advance(hours=1)


async def test_a_running_scheduler_notices_that_the_clock_has_jumped(project, open_app, clock):
    project.write("bide.toml", HOURLY)
    app = await open_app(w=script(Ready()))
    await app.run(until_idle=True)
    async with running(app):
        await app.wait((await app.submit("Another")).id)
        clock.advance(hours=8)
        assert [ticket.title for ticket in await eventually(lambda: app.ls(label="chore"))] == ["Tidy up"]


@pytest.mark.parametrize("day", [datetime(2027, 3, 27), datetime(2027, 10, 30)], ids=["spring", "autumn"])
@pytest.mark.parametrize("minutes_between_looks", [1, 7, 50])
def test_a_change_of_the_clocks_neither_doubles_nor_drops_a_run(day, minutes_between_looks):
    schedule = Schedule(cron="30 2 * * *", timezone="europe/berlin", title="Nightly")
    now = since = day.replace(tzinfo=BERLIN).astimezone(UTC)
    end, runs = now + timedelta(hours=60), []
    while now < end:
        now += timedelta(minutes=minutes_between_looks)
        if schedule.next_after(since) <= now:
            since = now
            runs.append(now.astimezone(BERLIN).day)
    assert runs == [(day + timedelta(days=number)).day for number in range(3)]


def test_a_star_in_the_minute_is_no_exception():
    schedule = Schedule(cron="*/30 2 * * *", timezone="Europe/Berlin", title="Twice")
    assert schedule.next_after(datetime(2027, 3, 28, tzinfo=BERLIN)) == datetime(2027, 3, 28, 3, tzinfo=BERLIN)
    assert schedule.next_after(datetime(2027, 10, 31, 0, 30, tzinfo=UTC)) == datetime(2027, 11, 1, 2, tzinfo=BERLIN)


async def test_a_fork_waits_for_the_same_time_and_a_time_too_far_off_is_refused(project, open_app):
    project.write("policy.toml", '[defaults.submit]\nstrength = "hard"')
    app = await open_app(w=script(Ready()))
    await app.submit("Later", at="2h")
    await settle(app)
    await app.fork("1.1")
    assert (await app.approve("2.1")).phase == "idle"
    with pytest.raises(BideError, match="at: "):
        await app.submit("Never", at="9999-12-30")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('cron = "* * * * * *"', "five fields"),
        ('cron = "0 25 * * *"', "hour"),
        ('cron = "0 0 30 2 *"', "day-of-month"),
        ('cron = "@daily"\ntimezone = "Berlin"', "not the name of a zone"),
        ('cron = "@daily"\nexecutor = "nobody"', "no executor 'nobody'"),
    ],
)
async def test_a_wrong_schedule_is_named_when_the_file_is_read(project, open_app, line, cause):
    project.write("bide.toml", f'[schedules.tidy]\ntitle = "Tidy up"\n{line}')
    with pytest.raises(BideError, match=f"schedules.tidy.*{cause}"):
        await open_app(w=script(Ready()))


async def test_a_ticket_waits_for_its_time_through_a_message_and_a_restart(open_app, clock):
    app = await open_app(w=script(Ready()))
    for _ in range(2):
        await app.submit("Later", at="2h")
    await app.say(1, "One more thing")
    await app.retry(2)
    first, second = await after(app, clock, minutes=119)
    assert (first.phase, second.phase) == ("idle", "person/review") and "its start, at" in first.waiting_for
    clock.advance(minutes=2)
    assert (await settle(await open_app(w=script(Ready())))).phase == "person/review"


def test_a_time_as_people_write_it():
    now = datetime(2030, 1, 31, 12, 0).astimezone()
    ahead = [
        time_ahead(text, now, "at") - now for text in ("In 90m", " 18:30", "9:00", "2030-02-01t12:00", "2030-02-01")
    ]
    assert [it / timedelta(hours=1) for it in ahead] == [1.5, 6.5, 21, 24, 12]
    for text in ("5", "25:00", "2030-13-01", "soon"):
        with pytest.raises(BideError, match="is not a time"):
            time_ahead(text, now, "at")


@pytest.mark.parametrize("meanwhile", ["", HOURLY.replace("@hourly", "0 0 29 2 *")])
async def test_one_that_is_put_back_or_changed_counts_from_then(project, open_app, clock, meanwhile):
    for text, days in ((HOURLY, 0), (meanwhile, 0), (HOURLY, 2)):
        project.write("bide.toml", text)
        assert await after(await open_app(w=script(Ready())), clock, days=days) == []
    assert len(await after(await open_app(w=script(Ready())), clock, hours=1)) == 1
