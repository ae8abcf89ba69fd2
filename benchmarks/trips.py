"""One contender's round trips, in a process of its own: submit, a step, a question, its answer, the end.

Usage: python -m benchmarks.trips CONTENDER AT_A_TIME SECONDS FOLDER. Prints round trips a second.
"""

import asyncio
import itertools
import sqlite3
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from pathlib import Path
from typing import Any, TypedDict

Trip = Callable[[str], Awaitable[object]]
"""Returns the answer, as the work received it."""


@asynccontextmanager
async def _bide(folder: Path, at_a_time: int, executor: str = "inside") -> AsyncIterator[Trip]:
    from benchmarks.project import opened, running

    async with opened(folder, at_a_time) as app, running(app):

        async def trip(name: str) -> object:
            ticket = await app.wait((await app.submit(name, executor=executor)).id)
            await app.answer(ticket.attentions[0].id, {"text": name})
            return (await app.wait(ticket.id)).result

        yield trip


class _State(TypedDict, total=False):
    plan: str
    answer: str


@asynccontextmanager
async def _langgraph(folder: Path, at_a_time: int, threads: bool) -> AsyncIterator[Trip]:
    import aiosqlite
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command, interrupt

    def plan(_: _State) -> _State:
        return {"plan": "a plan"}

    def ask(_: _State) -> _State:
        return {"answer": interrupt("Which way?")}

    def node(function: Callable[[_State], _State]) -> Any:
        async def inline(state: _State) -> _State:
            return function(state)

        return function if threads else inline

    graph: Any = StateGraph(_State)
    graph.add_node("plan", node(plan)).add_node("ask", node(ask)).add_edge(START, "plan").add_edge("plan", "ask")
    if threads:
        with closing(sqlite3.connect(folder / "graph.db", check_same_thread=False)) as plain:
            plain.execute("PRAGMA synchronous=FULL")
            compiled = graph.compile(checkpointer=SqliteSaver(plain))

            def blocking(name: str) -> object:
                config = {"configurable": {"thread_id": name}}
                compiled.invoke({}, config, durability="sync")
                return compiled.invoke(Command(resume=name), config, durability="sync")["answer"]

            yield lambda name: asyncio.to_thread(blocking, name)
        return
    async with aiosqlite.connect(folder / "graph.db") as connection:
        await connection.execute("PRAGMA synchronous=FULL")
        compiled = graph.compile(checkpointer=AsyncSqliteSaver(connection))

        async def trip(name: str) -> object:
            config = {"configurable": {"thread_id": name}}
            await compiled.ainvoke({}, config, durability="sync")
            return (await compiled.ainvoke(Command(resume=name), config, durability="sync"))["answer"]

        yield trip


@asynccontextmanager
async def _dbos(folder: Path, at_a_time: int, poll: float) -> AsyncIterator[Trip]:
    from dbos import DBOS

    # WAL lasts in the file, and FULL is SQLite's default, which DBOS leaves alone.
    with closing(sqlite3.connect(folder / "dbos.db")) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
        assert connection.execute("PRAGMA synchronous").fetchone() == (2,)
    config: Any = {"name": "bench", "system_database_url": f"sqlite:///{folder}/dbos.db", "log_level": "ERROR"}
    DBOS(config=config | {"notification_listener_polling_interval_sec": poll})

    def plan() -> str:
        return "a plan"

    step = DBOS.step()(plan)

    def flow() -> object:
        step()
        DBOS.set_event("question", "Which way?")
        return DBOS.recv("answer")

    workflow = DBOS.workflow()(flow)

    def blocking(name: str) -> object:
        handle = DBOS.start_workflow(workflow)
        DBOS.get_event(handle.workflow_id, "question")
        DBOS.send(handle.workflow_id, name, "answer")
        return handle.get_result()

    await asyncio.to_thread(DBOS.launch)
    yield lambda name: asyncio.to_thread(blocking, name)
    await asyncio.to_thread(DBOS.destroy)


CONTENDERS: dict[str, Callable[[Path, int], AbstractAsyncContextManager[Trip]]] = {
    "bide": _bide,
    "bide, child process": lambda folder, at_a_time: _bide(folder, at_a_time, "child"),
    "LangGraph, async": lambda folder, at_a_time: _langgraph(folder, at_a_time, threads=False),
    "LangGraph, threads": lambda folder, at_a_time: _langgraph(folder, at_a_time, threads=True),
    "DBOS, 1 ms polling": lambda folder, at_a_time: _dbos(folder, at_a_time, 0.001),
    "DBOS, 50 ms polling": lambda folder, at_a_time: _dbos(folder, at_a_time, 0.05),
}


async def rate(contender: str, at_a_time: int, seconds: float, folder: Path) -> float:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(at_a_time + 4))
    numbers = itertools.count()
    async with CONTENDERS[contender](folder, at_a_time) as trip:

        async def keep_going(until: float) -> int:
            done = 0
            while time.perf_counter() < until:
                name = f"trip {next(numbers)}"
                assert await trip(name) == name
                done += 1
            return done

        await keep_going(time.perf_counter() + 0.5)
        started = time.perf_counter()
        done = await asyncio.gather(*(keep_going(started + seconds) for _ in range(at_a_time)))
        return sum(done) / (time.perf_counter() - started)


if __name__ == "__main__":
    print(asyncio.run(rate(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), Path(sys.argv[4]))))
