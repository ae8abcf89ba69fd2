"""Each event applies once and each post appears once, whatever fails, and a failing service holds up no ticket."""

import anyio
import pytest

from bide import Ask, Blocked, Ready
from support.embedded import eventually, running, script, service_of, settle, sync
from support.relay import refusal

STEPS = Ask(prompt="Which one?"), Blocked(reason="No key."), Ready(summary="Done.")


async def talk(hub, wait_for_posts):
    await hub.issue()
    await wait_for_posts(1)
    await hub.comment("/bide approve 1.9")
    await hub.comment("/bide answer 1.1 blue")
    await wait_for_posts(3)
    await hub.comment("Here it is.")
    await wait_for_posts(4)


async def assert_all_happened_once(hub, app):
    posts = await hub.posts()
    expected = ["1.1 was answered", "1.9", "1.2 was released", "has ended: succeeded"]
    assert len(posts) == 4 and all(text in post for text, post in zip(expected, posts, strict=True)), posts
    said = [event.text for event in await app.log(1) if event.type in ("answered", "said")]
    assert len(said) == 2 and "blue" in said[0] and said[1] == "Here it is."
    with pytest.raises(Exception, match="no ticket 2"):
        await app.show(2)


async def test_a_crash_before_every_record_and_a_lost_answer_to_every_write(hub, open_app, crashes):
    hub.lose_each_answer_once(lambda sent: sent.method != "GET")
    app = await open_app(w=script(*STEPS))
    await talk(hub, lambda _: sync(app))
    await assert_all_happened_once(hub, app)
    assert len(crashes) > 12


async def test_a_scheduler_that_is_killed_as_each_post_arrives(hub, project, open_app):
    source = "async def run(job):\n    await job.ask('Which one?')\n    await job.blocked('No key.')\n"
    project.flow(source, hub.table())
    schedulers, written = [project.start("run")], set()

    def kill(sent):
        if sent.method != "GET" and sent.body not in written:
            written.add(sent.body)
            schedulers.append(schedulers[-1].kill().wait() and project.start("run"))

    async def has_posts(count):
        return len(await hub.posts()) >= count

    hub.loses = kill
    await talk(hub, lambda count: eventually(lambda: has_posts(count)))
    schedulers[-1].kill().wait()
    hub.loses, app = lambda sent: False, await open_app()
    await sync(app)
    await assert_all_happened_once(hub, app)
    assert len(schedulers) == 7


async def test_with_two_schedulers(hub, open_app, database):
    worker = script(*STEPS)
    first, second = await open_app(w=worker), await open_app(w=worker)

    async def has_posts(count):
        return len(await hub.posts()) >= count

    async with running(first), running(second):
        await talk(hub, lambda count: eventually(lambda: has_posts(count)))
    await sync(second)
    await assert_all_happened_once(hub, first)


@pytest.mark.parametrize(
    ("status", "said"), [(401, "GitHub refuses its token"), (502, "GitHub is failing"), (404, "Check its name")]
)
async def test_a_failing_service_stalls_no_ticket_and_shows_in_ls_and_doctor(hub, project, open_app, status, said):
    hub.instead = lambda sent: refusal(status, {"message": "No."})
    app = await open_app(w=script(Ready(summary="Done.")))
    await app.submit("Local")
    assert (await settle(app)).phase == "ended/succeeded"
    listed = await anyio.to_thread.run_sync(project.start("ls").wait)
    examined = await anyio.to_thread.run_sync(project.start("doctor").wait)
    assert said in listed.out + listed.err and said in " ".join(examined.out.split()) and examined.status == 1

    hub.instead = lambda sent: None
    await settle(app)
    assert await service_of(app).sources.problems() == []


@pytest.mark.parametrize(
    "headers",
    [{"retry_after": 600}, {"x_ratelimit_limit": 5000, "x_ratelimit_remaining": 0, "x_ratelimit_reset": 4102444800}],
)
async def test_a_request_to_slow_down_is_honoured_after_a_restart_too(hub, open_app, headers):
    hub.instead = lambda sent: refusal(403, {"message": "Slow down."}, **headers)
    for _ in range(2):
        await (await open_app(w=script(Ready(summary="Done.")))).run(until_idle=True)
    assert len(hub.sent) == 1


async def test_every_page_is_read_and_a_quiet_poll_is_free(hub, open_app):
    for _ in range(105):
        await hub.issue(labelled_by=None)
    for number in (1, 105):
        await hub.call("writer", "POST", f"issues/{number}/labels", labels=["Bide"])
    for number in range(2, 104):
        await hub.comment(f"Comment {number}.", on=105)
    app = await open_app(w=script(Ask(prompt="?")))
    await sync(app)
    assert (await app.show(2)).data["comments"].endswith("Comment 103.")
    before = len(hub.sent)

    def has_had_two_free_polls():
        """A poll is three requests here. A new connection has nothing cached, and may have bide's own posts to read."""
        answered = [(sent.status, sent.url.name) for sent in hub.sent[before:] if sent.status]
        return answered[-8:] == [(304, "issues")] * 8

    async with running(app):
        assert await eventually(has_had_two_free_polls)
