"""`bide mcp`, with the protocol's own library as the client."""

import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, types

from bide import Ask, Blocked
from executors.acp.inside.own_server import is_bide_mcp
from support.embedded import settle
from support.waits import form_of, under_review

BIDE = str(Path(sys.executable).with_name("bide"))


@pytest.fixture
def assistant(project):
    """`person` is given each dialog, and returns what is entered in it, or None to close it."""

    @asynccontextmanager
    async def connect(*options, person=None, mode="auto"):
        async def show(_, dialog):
            entered = await person(dialog)
            return types.ElicitResult(action="cancel" if entered is None else "accept", content=entered)

        server = StdioServerParameters(command=BIDE, args=["mcp", *options], cwd=project.folder, env=dict(os.environ))
        async with Client(server, mode=mode, elicitation_callback=show if person else None) as client:

            async def use(tool, fails=False, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error == fails, result
                return result.content[0].text

            use.names = [tool.name for tool in (await client.list_tools()).tools]
            yield use

    return connect


async def test_an_assistant_submits_as_a_bot_and_reads_but_cannot_reply(project, app, assistant):
    await under_review(project, app)
    async with assistant() as use:
        assert sorted(use.names) == ["diff", "digest", "list", "plan", "show", "submit"]
        submitted = json.loads(await use("submit", title="Another", body="Details", key="k"))
        assert submitted["id"] == 2 and "No scheduler" in submitted["note"]
        assert "used before" in await use("submit", title="Another", key="k")
        page = json.loads(await use("list", limit=1, before=2))
        assert [(row["id"], row["attentions"]) for row in page["tickets"]] == [(1, ["1.1"])]
        assert "bide approve 1.1" in await use("show", ticket=1)
        assert "+new" in await use("diff", ticket=1) and "+new" in await use("diff", ticket=1, path="a.txt")
        assert "1 waiting" in await use("digest", since="1h")

        assert "no tool 'reply'" in await use("reply", fails=True, attention="1.1")
        assert "approve: unknown field" in await use("submit", fails=True, title="T", approve=True)
        assert "no ticket 99" in await use("show", fails=True, ticket=99)
        assert "does not change" in await use("diff", fails=True, ticket=1, path="b.txt")
    first = (await app.log(2))[0]
    assert (first.by, first.data["human"], (await app.show(1)).phase) == ("assistant", False, "person/review")


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_only_what_the_person_enters_under_the_card_decides_it(project, app, assistant, mode):
    await under_review(project, app)
    entries, dialogs = [None, {}, {"decision": "approve"}], []

    async def person(dialog):
        dialogs.append(dialog)
        return entries.pop(0)

    async with assistant("--allow-replies", person=person, mode=mode) as use:
        assert "unknown field" in await use("reply", fails=True, attention="1.1", decision="approve")
        assert "unchanged" in await use("reply", attention="1.1")
        assert "No decision" in await use("reply", fails=True, attention="1.1")
        assert "The person approved 1.1" in await use("reply", attention="1.1")
        await use("reply", fails=True, attention="1.1")
    assert len(dialogs) == 3 and "+new" in dialogs[0].message and "Approving sends it to main" in dialogs[0].message
    (approved,) = [event for event in await app.log(1) if event.type == "approved"]
    assert approved.by.endswith("through an MCP elicitation") and (await settle(app)).phase == "ended/succeeded"


async def test_forms_passwords_blockages_and_a_card_that_has_moved_on(app, assistant, asking, ticket_that):
    many = {"type": "array", "items": {"enum": ["a", "b"]}}
    await asking(size={"type": "integer", "maximum": 5}, sure={"type": "boolean"}, parts=many)
    await asking(secret={"type": "string", "format": "password"})
    await ticket_that(Blocked(reason="Stuck"))
    await ticket_that(Ask(prompt="Which?", form=form_of(name={"type": "string"})))
    good = {"size": 3, "sure": "no", "parts": ["b"]}
    entries = [good | {"size": 9}, good, {"decision": "resume", "note": "Go on"}]

    async def person(_):
        if entries:
            return entries.pop(0)
        await app.stop(4)
        return {"name": "My own words"}

    async with assistant("--allow-replies", person=person) as use:
        assert "size" in await use("reply", fails=True, attention="1.1")
        await use("reply", attention="1.1")
        assert "password" in await use("reply", fails=True, attention="2.1")
        assert "resumed 3.1" in await use("reply", attention="3.1")
        assert "My own words" in await use("reply", fails=True, attention="4.1")
    (answered,) = [event for event in await app.log(1) if event.type == "answered"]
    assert answered.data["values"] == {"size": 3, "sure": False, "parts": ["b"]}


async def test_a_plan_is_shown_to_the_person_before_any_work(project, app, assistant):
    report = json.dumps({"type": "plan", "text": "First measure.", "tickets": [{"key": "a", "title": "Add a cache"}]})
    command = json.dumps(["sh", "-c", f"read turn; echo '{report}'"])
    project.write("bide.toml", f'[executors.planner]\nkind = "stdio"\ncommand = {command}')
    dialogs = []

    async def person(dialog):
        dialogs.append(dialog.message)
        return {"decision": "approve"}

    async with assistant("--allow-replies", person=person) as use:
        assert json.loads(await use("plan", title="Make it fast"))["mode"] == "plan"
        project.settle()
        assert "approved 1.1" in await use("reply", attention="1.1")
    assert "First measure." in dialogs[0] and "Add a cache" in dialogs[0] and (await app.show(2)).title == "Add a cache"


async def test_a_client_with_no_dialogs_cannot_reply(app, assistant, asking):
    await asking()
    async with assistant("--allow-replies", mode="legacy") as use:
        assert "cannot show a dialog" in await use("reply", fails=True, attention="1.1")
    assert (await app.show(1)).phase == "person/answer"


def test_it_does_not_start_under_a_ticket(project, app):
    assert "BIDE_TICKET is set" in project.bide("mcp", env={"BIDE_TICKET": "1"}, status=1).err


def test_nor_under_an_executor_that_passes_few_variables_on(project):
    command = ["sh", "-c", f"env -u BIDE_TICKET {BIDE} mcp --project {project.folder} </dev/null; exit $?"]
    project.write("bide.toml", f'[executors.agent]\nkind = "stdio"\ncommand = {json.dumps(command)}')
    project.bide("submit", "A ticket")
    assert "the executor of ticket 1 started it" in project.settle()["attentions"][0]["prompt"]


@pytest.mark.parametrize(
    ("server", "is_ours"),
    [
        ({"command": "/opt/my tools/bide", "args": ["mcp", "--allow-replies"]}, True),
        ({"command": "uvx", "args": ["bide@latest", "--project", "/a b", "mcp"]}, True),
        ({"command": ["sh", "-c", "cd shop && bide mcp; true"]}, True),
        ({"command": "uv", "args": ["run", "--directory", "/src/bide", "python", "-m", "mcp"]}, False),
        ({"command": "abide", "args": ["mcp", "it's"]}, False),
        ({"url": "https://example.com/bide/mcp"}, False),
        (None, False),
    ],
)
def test_it_is_known_among_an_agents_servers_by_its_command(server, is_ours):
    assert is_bide_mcp(server) == is_ours
