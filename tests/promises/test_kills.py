"""SIGKILL for the scheduler and the command line, at random moments. BIDE_TEST_KILLS says how many."""

import os
import random
import time
from collections import Counter
from itertools import count, cycle

from support.agents import require_a_sandbox
from support.embedded import service_of
from support.processes import lines, processes_in
from support.project import until
from support.repository import commit, git

KILLS = int(os.environ.get("BIDE_TEST_KILLS", 12))
FLOW = """
import time
from bide import Refused

def mark(name, text):
    with open(name, "a") as file:
        file.write(f"{text}\\n")
    time.sleep(0.2)

async def run(job):
    time.sleep(0.2)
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
command = ["sh", "-c", "sleep 600 & echo $BIDE_TICKET >> effects; sleep 0.3"]
workspace = "project"

[executors.bot]
kind = "stdio"
command = ["sh", "-c", "read turn; sleep 0.2; cat ready"]
workspace = "project"

[executors.hangs]
kind = "stdio"
command = ["sh", "-c", "read turn; if mkdir hanging; then sleep 600; fi; cat ready"]
workspace = "project"

[executors.merges]
kind = "stdio"
command = ["sh", "agent.sh"]
workspace = "worktree"
prepare = ["sleep", "0.1"]
checks = ["tests"]
on_accept = "merge"

[executors.squashes]
kind = "stdio"
command = ["sh", "agent.sh"]
workspace = "worktree"
sandbox = true
checks = ["tests"]
on_accept = "squash"

[checks.tests]
command = ["sh", "-c", "sleep 0.1; ! grep -q '^=======' shared NEWS"]
"""
AGENT = """
read turn
sleep 600 &
mkdir -p work && echo "$BIDE_TICKET" > "work/$BIDE_TICKET"
git add work && git -c user.name=agent -c user.email=agent commit -qm "Work on $BIDE_TICKET" >&2
echo "$BIDE_TICKET" > "work/$BIDE_TICKET.uncommitted"
if grep -q '^<<<<<<<' shared && [ $((BIDE_TICKET % 4)) = 1 ]; then echo "$BIDE_TICKET" > "slipped-$BIDE_TICKET"; fi
for file in shared NEWS; do
    { grep -Ev '^(<{7}|={7}|>{7})' $file; grep -qx "$BIDE_TICKET" $file || echo "$BIDE_TICKET"; } > $file.new
    mv $file.new $file
done
cat ready
"""
EXECUTORS = ["merges", "flow", "squashes", "deploy", "flow", "bot"]
MOST_OPEN = 8


def reply_to(attention):
    """What was cut off is not approved again, so nothing may run twice."""
    if attention.kind == "question":
        return "answer", attention.id, f"word {attention.ticket}"
    assert attention.kind != "failed" or "The scheduler died during" in attention.prompt, attention.prompt
    if attention.rule == "guard:cut-off":
        return "reject", attention.id
    if attention.kind == "failed":
        return "resume", attention.ticket
    return ("stop", attention.ticket) if attention.kind == "blocked" else ("approve", attention.id)


async def turns_cut_off(app):
    """How many turns a kill has hit, for each stage."""
    stages, cut = {}, Counter()
    for event in [event for ticket in await app.ls(all=True) for event in await app.log(ticket.id)]:
        if event.type == "started":
            stages[event.ticket] = event.data["stage"]
        elif event.data.get("how") == "crashed":
            cut[stages[event.ticket]] += 1
    return cut


def check_the_repository(project, tickets, approved):
    """Each accepted change is on main, and has landed once. `approved` has the paths in the approved reviews."""
    landed = [it.id for it in tickets if it.branch and it.phase == "ended/succeeded"]
    files = [f"work/{number}{ending}" for number in landed for ending in ("", ".uncommitted")]
    assert sorted(git(project.folder, "ls-files", "work").split()) == sorted(files)
    changes = git(project.folder, "log", "--first-parent", "-m", "--format=", "--name-only", "--", "work").split()
    assert sorted(changes) == sorted(files)
    for name in ("shared", "NEWS"):
        assert sorted(lines(project / name)) == sorted(["top", *map(str, landed)])
    assert set(git(project.folder, "ls-files", "slipped-*").split()) <= approved
    assert git(project.folder, "status", "--porcelain") == ""
    git(project.folder, "fsck", "--no-dangling")
    return len(landed)


async def test_nothing_is_lost_repeated_left_running_or_stuck(project, open_app):
    require_a_sandbox()
    project.flow(FLOW, OTHERS)
    commit(
        project,
        {
            "ready": '{"type": "ready"}\n',
            "agent.sh": AGENT,
            "shared": "top\n",
            "NEWS": "top\n",
            ".gitignore": "/*\n!/work\n!/ready\n!/agent.sh\n!/.gitignore\n!/shared\n!/NEWS\n!/slipped-*\n",
        },
    )
    app, chance, acknowledged, kills = await open_app(), random.Random(1), [], Counter()
    scheduler, executors = project.start("run"), cycle(EXECUTORS)
    for round in count():
        if kills.total() >= KILLS:
            break
        wanted = [reply_to(attention) for attention in await app.inbox(limit=3)]
        if len(await app.ls()) < MOST_OPEN:
            wanted.append(("submit", f"job {round}", "--key", round, "--executor", next(executors)))
        commands = [project.start(*words) for words in wanted]
        time.sleep(chance.uniform(0, 0.4))
        # On a slow machine a lone command is always still running, so the first is left to finish.
        if acknowledged and commands and (victim := chance.choice(commands)).status is None:
            kills["command"] += 1
            victim.kill().wait()
        acknowledged += [words for words, command in zip(wanted, commands, strict=True) if command.wait().status == 0]
        if chance.random() < 0.6:
            time.sleep(chance.uniform(0, 1.2))
            assert scheduler.status is None, scheduler.err
            kills["scheduler"] += 1
            scheduler.kill().wait()
            scheduler = project.start("run")
    # Random kills can all miss the turns, so the last one is aimed at a turn that would not end by itself.
    await app.submit("hang", executor="hangs")
    until((project / "hanging").exists)
    scheduler.kill().wait()
    # However the kills fell, there is at least one of each kind.
    for name in EXECUTORS:
        await app.submit("last", executor=name)

    while project.bide("run", "--until-idle") and (inbox := await app.inbox()):
        for verb, *words in map(reply_to, inbox):
            await getattr(app, verb)(*words)
    tickets = await app.ls(all=True)
    events = [event for ticket in tickets for event in await app.log(ticket.id)]
    stored = {(event.type, event.attention or event.text) for event in events}
    stored |= {("stop", event.ticket) for event in events if event.text == "cancelled"}
    past = {"submit": "submitted", "answer": "answered", "approve": "approved", "reject": "rejected", "stop": "stop"}
    resumed = Counter(words[1] for words in acknowledged if words[0] == "resume")
    assert resumed <= Counter(event.ticket for event in events if event.type == "released")
    others = [words for words in acknowledged if words[0] != "resume"]
    assert others and [words for words in others if (past[words[0]], words[1]) not in stored] == []
    assert [ticket.id for ticket in tickets if not ticket.phase.startswith("ended")] == []
    assert all(ticket.result == f"word {ticket.id}" for ticket in tickets if ticket.executor == "flow")
    assert set(Counter(lines(project / "effects")).values()) == {1}
    cut = await turns_cut_off(app)
    assert processes_in(project.folder) == [] == processes_in(project.work)
    reviews = [await service_of(app).inbox.attention(it.attention) for it in events if it.type == "approved"]
    approved = {path for it in reviews if it.work and it.work.changes for path in it.work.changes.paths}
    landed = check_the_repository(project, tickets, approved)
    assert landed and cut and kills["scheduler"] > 0
    print(f"Killed {dict(kills)}: {len(tickets)} tickets, {len(acknowledged)} acknowledged, {landed} landed.")
    print(f"Turns cut off: {dict(cut)}")
