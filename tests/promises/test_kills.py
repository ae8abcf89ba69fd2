"""SIGKILL for the scheduler and the command line, at random moments. BIDE_TEST_KILLS says how many."""

import os
import random
import time
from collections import Counter

from support.processes import alive, lines

KILLS = int(os.environ.get("BIDE_TEST_KILLS", 12))
FLOW = """
import os, time
from bide import Refused

def mark(name, text):
    with open(name, "a") as file:
        file.write(f"{text}\\n")
    time.sleep(0.2)

async def run(job):
    mark("pids", os.getpid())
    await job.step("plan", time.sleep, 0.1)
    word = await job.ask("Which word?")
    try:
        await job.act("pay", {}, lambda _: mark("effects", job.ticket.id))
    except Refused:
        pass
    return word
"""
OTHERS = """
workspace = "project"

[executors.deploy]
kind = "shell"
command = ["sh", "-c", "sleep 600 & echo $! >> pids; echo $BIDE_TICKET >> effects; sleep 0.3"]
workspace = "project"

[executors.bot]
kind = "stdio"
command = ["sh", "-c", "echo $$ >> pids; read turn; sleep 0.2; cat ready"]
workspace = "project"
"""


def reply_to(attention):
    """What was cut off is not approved again, so nothing may run twice."""
    if attention.kind == "question":
        return "answer", attention.id, f"word {attention.ticket}"
    if attention.rule == "guard:cut-off":
        return "reject", attention.id
    return ("stop", attention.ticket) if attention.kind == "blocked" else ("approve", attention.id)


async def turns_cut_off(app):
    events = [event for ticket in await app.ls(all=True) for event in await app.log(ticket.id)]
    return sum(event.data.get("how") == "crashed" for event in events)


async def test_nothing_is_lost_repeated_left_running_or_stuck(project, open_app):
    project.flow(FLOW, OTHERS)
    project.write("ready", '{"type": "ready"}\n')
    app, chance, acknowledged, kills = await open_app(), random.Random(1), [], Counter()
    scheduler = project.start("run")
    while kills.total() < KILLS or not await turns_cut_off(app):
        assert kills.total() < KILLS + 100, "No kill ever hit a running turn."
        name = f"job {len(acknowledged)}-{kills.total()}"
        wanted = [reply_to(attention) for attention in await app.inbox(limit=2)]
        wanted.append(("submit", name, "--key", name, "--executor", chance.choice(["flow", "flow", "deploy", "bot"])))
        commands = [project.start(*words) for words in wanted]
        time.sleep(chance.uniform(0, 0.8))
        if (victim := chance.choice([scheduler, *commands])).status is None:
            kills["scheduler" if victim is scheduler else "command"] += 1
            victim.kill().wait()
        acknowledged += [words for words, command in zip(wanted, commands, strict=True) if command.wait().status == 0]
        if scheduler.status is not None:
            assert scheduler is victim, scheduler.err
            scheduler = project.start("run")
    scheduler.kill().wait()

    while project.bide("run", "--until-idle") and (inbox := await app.inbox()):
        for verb, *words in map(reply_to, inbox):
            await getattr(app, verb)(*words)
    tickets = await app.ls(all=True)
    events = [event for ticket in tickets for event in await app.log(ticket.id)]
    stored = {(event.type.replace("released", "approved"), event.attention or event.text) for event in events}
    stored |= {("stop", event.ticket) for event in events if event.text == "cancelled"}
    past = {"submit": "submitted", "answer": "answered", "approve": "approved", "reject": "rejected", "stop": "stop"}
    assert acknowledged and [words for words in acknowledged if (past[words[0]], words[1]) not in stored] == []
    assert [ticket.id for ticket in tickets if not ticket.phase.startswith("ended")] == []
    assert all(ticket.result == f"word {ticket.id}" for ticket in tickets if ticket.executor == "flow")
    assert set(Counter(lines(project / "effects")).values()) == {1}
    assert [pid for pid in lines(project / "pids") if alive(pid)] == []
    cut = await turns_cut_off(app)
    assert cut > 0 and kills["scheduler"] > 0
    print(f"Killed {dict(kills)}: {len(tickets)} tickets, {len(acknowledged)} acknowledged, {cut} turns cut off.")
