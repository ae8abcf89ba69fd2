"""A first flow. It asks, waits for as long as it takes, and writes a file in the ticket's own folder."""

from pathlib import Path

from bide import Job


def write_greeting(name: str) -> str:
    path = Path("greeting.txt").resolve()
    path.write_text(f"Hello, {name}!\n", encoding="utf-8")
    return str(path)


async def run(job: Job) -> dict[str, str]:
    name = await job.ask("Who should be greeted?")
    path = await job.step("write", write_greeting, name)
    return {"summary": f"Greeted {name}.", "file": path}
