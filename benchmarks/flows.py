"""What bide runs in the benchmark."""

import time

from bide import Job


async def trip(job: Job) -> str:
    await job.step("plan", lambda: "a plan")
    return await job.ask("Which way?")


async def ask(job: Job) -> str:
    return await job.ask("Which way?")


async def stamp(job: Job) -> float:
    """Returns when it was running again."""
    await job.ask("Which way?")
    return time.time()
