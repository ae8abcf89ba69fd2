"""A planner splits a handbook among writers, an editor sends one page back, and a person settles one question.

The three are plain functions, so that it runs with no key. Any of them could be an agent instead.
"""

from bide import Job

FACTS = {"Install": "Run the installer", "Upgrade": "Back up, then install again.", "Support": "Write to {address}."}


async def plan(job: Job) -> dict[str, object]:
    for topic in FACTS:
        await job.spawn(topic, key=topic, executor="writer")
    pages = await job.join()
    if missing := [page.ticket for page in pages if page.phase != "ended/succeeded"]:
        await job.blocked(f"Tickets {missing} wrote no page. Resume to go on without them.")
    return {"summary": "The handbook is written.", "pages": [page.result for page in pages if page.result]}


async def write(job: Job) -> None:
    page = FACTS[job.ticket.title]
    if "{address}" in page:
        page = page.format(address=await job.ask("Where should readers write for support?"))
    while True:
        findings = await job.review(page)
        if "full stop" in findings:
            page += "."


async def edit(job: Job) -> dict[str, object]:
    findings = [] if job.ticket.data["result"].endswith(".") else ["End the sentence with a full stop."]
    return {"passed": not findings, "findings": findings}
