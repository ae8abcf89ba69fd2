"""A flow that has undone its work never goes on as if it had not, and can be run again from its start."""

import asyncio

import pytest

from bide import Ready, Transient
from support.embedded import script, settle, start


class Shop:
    """Its first charge fails."""

    def __init__(self, error=OSError):
        self.ran, self._errors = [], [error("declined")]

    def step(self, job, name):
        ran, errors = self.ran.append, self._errors.pop

        async def run():
            ran(name)
            if name == "charge":
                try:
                    error = errors()
                except IndexError:
                    return
                await asyncio.sleep(600 if isinstance(error, TimeoutError) else 0)
                raise error

        return job.step(name, run)


async def raises_it_again(job, shop):
    try:
        await shop.step(job, "charge")
    except Exception:
        await shop.step(job, "release")
        raise


async def raises_another(job, shop):
    try:
        await shop.step(job, "charge")
    except OSError as error:
        await shop.step(job, "release")
        raise RuntimeError("The order failed") from error


async def undoes_in_a_task(job, shop):
    try:
        await asyncio.gather(shop.step(job, "charge"))
    except OSError:
        await asyncio.gather(shop.step(job, "release"))
        raise


async def undoes_in_finally(job, shop):
    is_paid = False
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(shop.step(job, "charge"))
        is_paid = True
    finally:
        if not is_paid:
            await shop.step(job, "release")


async def looks_at_the_results(job, shop):
    if any(await asyncio.gather(shop.step(job, "charge"), return_exceptions=True)):
        await shop.step(job, "release")
        raise RuntimeError("The order failed")


async def runs_out_of_time(job, shop):
    async def charge(job, shop):
        try:
            await shop.step(job, "charge")
        except asyncio.CancelledError:
            await shop.step(job, "release")
            raise

    async with asyncio.timeout(600 if "release" in shop.ran else 0.5):
        await charge(job, shop)


@pytest.mark.parametrize(
    ("pay", "error"),
    [
        *((pay, OSError) for pay in (raises_it_again, raises_another, undoes_in_a_task, undoes_in_finally)),
        (looks_at_the_results, OSError),
        (raises_it_again, Transient),
        (runs_out_of_time, TimeoutError),
    ],
)
async def test_an_order_that_was_released_is_charged_only_by_a_fresh_retry(open_app, pay, error):
    shop = Shop(error)

    async def flow(job):
        await shop.step(job, "reserve")
        await pay(job, shop)

    app = await start(open_app, flow)
    assert "step('charge') failed, so resuming only replays" in (await app.inbox())[0].prompt
    for again in (app.resume, app.retry):
        await again(1)
        (card,) = (await settle(app)).attentions
        assert "was only replayed" in card.prompt and "retry --fresh" in card.prompt
    assert shop.ran == ["reserve", "charge", "release"]
    await app.retry(1, fresh=True)
    assert ((await settle(app)).phase, shop.ran[3:]) == ("person/review", ["reserve", "charge"])


async def test_a_branch_that_tidied_up_as_another_failed_does_not_go_on(open_app):
    shop = Shop()

    async def flow(job):
        async def ship():
            try:
                await job.step("pack", asyncio.sleep, 0 if "release" in shop.ran else 600)
            except asyncio.CancelledError:
                await shop.step(job, "release")
                raise
            await shop.step(job, "ship")

        async with asyncio.TaskGroup() as group:
            group.create_task(ship())
            group.create_task(shop.step(job, "charge"))

    app = await start(open_app, flow)
    await app.resume(1)
    assert ((await settle(app)).phase, shop.ran) == ("person/failed", ["charge", "release"])


async def test_a_flow_that_blocks_after_undoing_goes_round_again_when_it_is_resumed(open_app):
    shop = Shop()

    async def flow(job):
        while True:
            await shop.step(job, "reserve")
            try:
                return await shop.step(job, "charge")
            except OSError as error:
                await shop.step(job, "release")
                await job.blocked(f"The charge failed: {error}")

    app = await start(open_app, flow)
    await app.resume(1)
    assert (await settle(app)).phase == "person/review"
    assert shop.ran == ["reserve", "charge", "release", "reserve", "charge"]


async def test_a_fresh_retry_makes_new_children(open_app):
    async def flow(job):
        return [(await job.join(await job.spawn("Part", key="part", executor="worker"))).ticket, await job.ask("?")]

    app = await open_app(flow=flow, worker=script(Ready()))
    await app.submit("job", executor="flow")
    await settle(app)
    await app.approve("2.1")
    await settle(app)
    await app.retry(1, fresh=True)
    await settle(app)
    await app.approve("3.1")
    await app.answer((await settle(app)).attentions[0].id, "yes")
    assert (await settle(app)).result == [3, "yes"]
