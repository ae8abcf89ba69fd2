"""Runs a tree of steps as a flow. Each leaf's result names its place in the tree, so a swap shows."""

import asyncio
import dataclasses
import uuid
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

LEAVES = ["value", "error", "handler", "timeout", "wait_for", "race"]
GROUPS = ["sequence", "gather", "group", "semaphore", "workers", "as_completed"]


@dataclasses.dataclass
class Item:
    place: str


ARGUMENTS = {
    "text": str,
    "bytes": str.encode,
    "uuid": lambda place: uuid.uuid5(uuid.NAMESPACE_URL, place),
    "time": lambda place: datetime.fromtimestamp(int.from_bytes(place.encode()) % 999_999_937, UTC),
    "path": Path,
    "set": lambda place: {place, "x", "y"},
    "dict": lambda place: {"of": [place, 1.5, None]},
    "dataclass": Item,
}


class Failure(Exception):
    def __init__(self, *, place):
        self.place = place


def expected(node, place="top"):
    if len(node) == 2:
        return [expected(part, f"{place}/{at}") for at, part in enumerate(node[1])]
    words = {"error": "failed at ", "handler": "made up for ", "timeout": "late at ", "wait_for": "late at "}
    return words.get(node[0], "") + place


class Run:
    """One ticket's way through a program. `at_a_point` is awaited before and after each leaf."""

    def __init__(self, program, at_a_point):
        self.program, self.at_a_point = program, at_a_point
        self.places, self.seen, self.repeated = {}, set(), Counter()

    async def flow(self, job):
        return await self.evaluate(job, self.program, "top")

    async def work(self, argument, delay, fails=False):
        place = next(place for place, it in self.places.items() if it == argument)
        self.repeated[place] += place in self.seen
        await asyncio.sleep(delay)
        if fails:
            raise Failure(place=place)
        return place

    async def evaluate(self, job, node, place):
        if len(node) == 4:
            await self.at_a_point(job, f"before {place}")
            result = await self.leaf(job, place, *node)
            # As a turn is cut off, asyncio may report a timeout that was never stored.
            self.seen |= set() if result.startswith("late") else {place}
            await self.at_a_point(job, f"after {place}")
            return result
        kind, parts, results = node[0], range(len(node[1])), {}
        room, left = asyncio.Semaphore(2 if kind == "semaphore" else 9), iter(parts)

        async def part(at):
            async with room:
                results[at] = await self.evaluate(job, node[1][at], f"{place}/{at}")

        async def worker():
            for at in left:
                await part(at)

        if kind == "sequence":
            await worker()
        elif kind == "workers":
            await asyncio.gather(worker(), worker())
        elif kind == "as_completed":
            for done in asyncio.as_completed([*map(part, parts)]):
                await done
        elif kind == "group":
            async with asyncio.TaskGroup() as group:
                for at in parts:
                    group.create_task(part(at))
        else:
            await asyncio.gather(*map(part, parts))
        return [results[at] for at in parts]

    async def leaf(self, job, place, kind, name, delay, argument):
        given = self.places[place] = ARGUMENTS[argument](place)
        try:
            if kind == "timeout":
                async with asyncio.timeout(delay + 0.001):
                    await job.step(name, self.work, given, 600)
            if kind == "wait_for":
                await asyncio.wait_for(job.step(name, self.work, given, 600), delay + 0.001)
            if kind == "race":
                tasks = [asyncio.create_task(job.step(name, self.work, given, it)) for it in (600, delay)]
                try:
                    return await next(iter(asyncio.as_completed(tasks)))
                finally:
                    tasks[0].cancel()
            return await job.step(name, self.work, given, delay, kind in ("error", "handler"))
        except Failure as failure:
            if kind == "handler":
                return "made up for " + await job.step(name, self.work, given, 0)
            return f"failed at {failure.place}"
        except TimeoutError:
            return f"late at {place}"
