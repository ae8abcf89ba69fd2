"""A scheduler for the folder that it is run in, whose executor signs each write with its turn's number."""

from pathlib import Path

import anyio

from bide import Ask, Executor, Orchestrator, Ready


class Signing(Executor):
    async def run(self, turn):
        if Path("hold").exists():
            Path("holding").touch()
            while Path("hold").exists():
                await anyio.sleep(0.05)
        answers = [item.values["text"] for item in turn.inputs if item.type == "answer"]
        await turn.progress(f"turn {turn.number}")
        await turn.checkpoint(append=answers)
        return Ready(result=[*turn.journal, *answers]) if turn.journal or answers else Ask(prompt="?")


EXECUTORS = {"w": Signing(kind="signing", workspace="project")}


async def main():
    async with Orchestrator.open(executors=EXECUTORS, slots=16) as app:
        await app.run()


if __name__ == "__main__":
    anyio.run(main)
