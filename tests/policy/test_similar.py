"""`approve --similar`, and the general rules that `suggest` makes the same way."""

import tomllib

import pytest

from bide import Action, Ready
from support.embedded import script, settle
from support.steps import refused


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("ruff check src --fix", ["ruff check"]),
        ("npm run lint -- -q && git fetch origin && mkdir a", ["npm run lint", "git fetch"]),
        ("gh pr view 12", ["gh pr view"]),
        ("pytest -q tests", ["pytest"]),
        ("./tests/run.py unit", ["./tests/run.py unit"]),
    ],
)
def test_what_is_offered(bench, line, offered):
    assert [similar.command for similar in bench.shell(line).similar] == offered


@pytest.mark.parametrize(
    "line",
    [
        *(
            "python x.py",
            "python3.12 -m pytest",
            "/usr/bin/node a.js",
            "bash a.sh",
            "sh -c ls",
            "awk 1 a",
            "sed -i 1d a",
        ),
        *(
            "env ls",
            "sudo ls",
            "xargs ls",
            "npx tsc",
            "uv run pytest",
            "npm exec a",
            "bun run a.ts",
            "bun a.ts",
            "ssh a",
        ),
        *(
            "docker run a",
            "go run .",
            "find . -delete",
            "git -c a=b log",
            "git rebase -x ls main",
            "yarn node",
            "npm run",
        ),
        *("X=1 make test", "$TOOL check", "make test && python a.py", "rm /srv/a", "cat /srv/a", "bide ls", "make 'x"),
    ],
)
def test_it_is_never_offered_for_what_takes_any_code_or_file(bench, line):
    verdict = bench.shell(line)
    assert (verdict.word, verdict.similar) == ("hard", ())


def test_it_covers_the_same_program_and_subcommand_and_outweighs_no_rule(bench):
    allowed = bench.shell("git rebase main; ruff check a").similar
    bench.rules({"command": "ruff check *--unsafe*", "strength": "hard"})
    for line in ("ruff check", "ruff check b c 2>&1", "git rebase --continue"):
        assert bench.shell(line, allowed=allowed).rule == "similar"
    others = ("ruff format a", "./ruff check", "ruff check $(make x)", "ruff check > /srv/a", "git rebase --exec=a b")
    for line in (*others, "ruff check --unsafe-fixes", "PATH=. ruff check"):
        assert bench.shell(line, allowed=allowed).word == "hard", line
    assert bench.shell("ruff check --unsafe-fixes").similar == ()


@pytest.fixture
async def agent(project, open_app):
    """An executor that puts the commands in its ticket's data to the gate, one after another."""

    async def work(turn):
        for command in turn.ticket.data["run"][len(turn.journal) :]:
            if (await turn.gate(Action(tool="shell", args={"command": command}))).outcome == "suspend":
                return None
            await turn.checkpoint(append=[command])
        return Ready()

    project.write("bide.toml", "")
    return await open_app(agent=script(work))


async def test_it_lasts_for_the_ticket_through_messages_and_reaches_no_other(project, agent):
    for commands in (["ruff check a", "ruff check b", "python x.py", "ruff check c"], ["ruff check a"]):
        await agent.submit("job", data={"run": commands})
    await settle(agent)
    assert "`ruff check` with any arguments" in project.bide("show", 1).out
    assert "rest of the ticket: `ruff check` with any arguments" in project.bide("approve", "1.1", "--similar").out
    assert (await settle(agent)).attentions[0].action.args == {"command": "python x.py"}
    assert "any code" in project.refusal("approve", "1.2", "--similar")["message"]
    await agent.say(1, "Go on")
    await agent.approve((await settle(agent)).attentions[0].id)
    assert (await settle(agent)).phase == "person/review"
    assert [attention.id for attention in await agent.inbox()] == ["2.1", "1.4"]
    with refused("invalid_answer", "edited"):
        await agent.approve("2.1", similar=True, edit={"command": "ls"})
    with refused("invalid_answer", "not about an action"):
        await agent.approve("1.4", similar=True)


async def test_suggest_makes_one_rule_for_all_executors_from_different_paths(project, app, ask):
    hosts = [("fetch", {"url": f"https://docs.test/{page}"}) for page in "abc"]
    for attention in await ask(*(f"ruff check {path}" for path in "abcd"), *(f"python {n}.py" for n in "abc"), *hosts):
        await app.approve(attention.id)
    printed = project.bide("policy", "suggest").out
    rules = tomllib.loads(printed)["rule"]
    assert [rule.get("command") or rule["host"] for rule in rules] == [["ruff check", "ruff check *"], "docs.test"]
    assert "Approved 4 times" in printed and not any("executor" in rule for rule in rules)
    project.write("policy.toml", printed)
    assert [attention.kind for attention in await ask("ruff check e", "ruff format e")] == ["review", "approval"]


async def test_one_rejection_leaves_only_the_narrow_rules(project, app, ask):
    *approved, rejected = await ask(*["ruff check a"] * 3, "ruff check b", "ls && ruff check --fix c")
    for attention in approved:
        await app.approve(attention.id)
    await app.reject(rejected.id)
    assert [found["rule"]["command"] for found in project.json("policy", "suggest")] == ["ruff check a"]


async def test_always_covers_a_file_outside_with_that_exact_command(project, ask):
    project.write("policy.toml", '[[rule]]\non = "action"\ncommand = "cat *"\nstrength = "none"')
    await ask("cat '/srv/a b'")
    project.bide("approve", "1.1", "--always")
    assert [attention.kind for attention in await ask("cat '/srv/a b'", "cat /srv/c")] == ["review", "approval"]
