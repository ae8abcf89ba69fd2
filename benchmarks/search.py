"""Measures a search among 100,000 tickets, in SQLite or in the empty database that BIDE_DATABASE names."""

import random
import statistics
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import anyio

from orchestrator.service.service import Service
from orchestrator.service.tickets import Submission
from schemas.actors import Actor
from schemas.tickets import TicketFilter

TICKETS, AT_ONCE, PAGE = 100_000, 2000, 200
ENGLISH = " ".join(topics.values()).split()
CHINESE = "数据库连接超时用户登录失败请求返回错误修复测试页面显示问题更新配置文件无法启动服务器缓存权限网络日志"
SEARCHES = ("the", "t", "exception handler", "the is of a to", "number77777", "nowhere", "数", "数据库", "登录 the")


def ticket(number: int, chance: random.Random) -> Submission:
    """Each body is 80 words from Python's own manual, and every fifth has 60 Chinese characters too."""
    start = chance.randrange(len(ENGLISH) - 90)
    body = " ".join(ENGLISH[start + 6 : start + 86])
    if number % 5 == 0:
        body += "".join(CHINESE[at : at + 3] for at in chance.choices(range(len(CHINESE)), k=20))
    return Submission({"title": f"{' '.join(ENGLISH[start : start + 6]):.200} number{number}", "body": body})


async def measure(folder: Path) -> None:
    (folder / "bide.toml").write_text('[executors.none]\nkind = "shell"\ncommand = ["true"]')
    chance = random.Random(1)
    async with Service.open(folder) as service:
        for first in range(0, TICKETS, AT_ONCE):
            batch = [ticket(number, chance) for number in range(first, first + AT_ONCE)]
            await service.tickets.submit_many(batch, Actor("person", "benchmark"))
        print("| Words | Found | Median of 15 |\n| --- | --- | --- |")
        for words in SEARCHES:
            times = []
            for _ in range(15):
                began = time.perf_counter()
                found = await service.tickets.page(TicketFilter(search=words, ended_too=True), PAGE)
                times.append(1000 * (time.perf_counter() - began))
            print(f"| {words} | {len(found)} | {statistics.median(times):.0f} ms |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        anyio.run(measure, Path(scratch))
