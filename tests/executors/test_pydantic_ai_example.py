"""The example in docs/python.md, around an agent that knows nothing of bide."""

import re
from pathlib import Path

from support.embedded import settle
from support.processes import lines

AGENT = """
import uuid
from datetime import date
from pathlib import Path

from pydantic_ai import Agent, ApprovalRequired, ModelResponse, RunContext, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

def note(line):
    with Path(__file__).with_name("ran").open("a") as file:
        print(line, file=file)

def reply(messages, info):
    note("model")
    results = [str(part.content) for message in messages for part in message.parts if part.part_kind == "tool-return"]
    calls = [("balance", {}), ("refund", {"amount": 5, "on": "2030-01-31"}), ("close", {})]
    parts = [ToolCallPart(name, args, uuid.uuid4().hex) for name, args in calls]
    return ModelResponse([TextPart(" | ".join(sorted(results)))] if results else parts)

agent = Agent(FunctionModel(reply))

@agent.tool_plain
def balance() -> int:
    note("balance")
    return 10

@agent.tool_plain(requires_approval=True)
def refund(amount: int, on: date) -> str:
    note(f"refund {amount}")
    return f"refunded {amount} in {on.year}"

@agent.tool
def close(ctx: RunContext) -> str:
    if not ctx.tool_call_approved:
        raise ApprovalRequired
    note("close")
    return "closed"
"""


def recipe():
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    (source,) = [block for block in re.findall(r"(?ms)^```python\n(.*?)^```", page) if "pydantic_ai" in block]
    return source


LOOKING = """
from pydantic_ai import Agent, BinaryContent, ModelResponse, TextPart, ToolCallPart, ToolReturn
from pydantic_ai.models.function import FunctionModel

BYTES = b"\\x89PNG\\xfe\\xff"
RESULTS = [BYTES, BinaryContent(BYTES, media_type="image/png"), ToolReturn("words", metadata={"for": "the app"})]

def reply(messages, info):
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("look", {"at": at}, f"look-{at}") for at in range(3)])
    if len(messages) == 3:
        return ModelResponse([ToolCallPart("close", {}, "close")])
    raw, image, wrapped = messages[2].parts[:3]
    seen = raw.content == BYTES, image.content.data == BYTES, wrapped.content, wrapped.metadata
    return ModelResponse([TextPart(repr(seen))])

agent = Agent(FunctionModel(reply))
agent.tool_plain(lambda at: RESULTS[at], name="look")
agent.tool_plain(lambda: "closed", name="close", requires_approval=True)
"""


async def test_bytes_an_image_and_a_tool_return_reach_the_model_after_a_wait(project, open_app):
    project.write("my_agent.py", LOOKING)
    project.flow(recipe())
    app = await open_app()
    await app.submit("Look")
    await app.approve((await settle(app)).attentions[0].id)
    assert (await settle(app)).attentions[0].prompt == "(True, True, 'words', {'for': 'the app'})"


async def test_its_tools_wait_for_a_person_and_nothing_runs_twice(project, open_app):
    project.write("my_agent.py", AGENT)
    project.flow(recipe())
    app = await open_app()
    await app.submit("Refund me, and close my account")
    while (ticket := await settle(app)).phase == "person/answer":
        for card in ticket.attentions:
            if card.action.tool == "refund":
                await app.approve(card.id, edit={"amount": 3})
            else:
                await app.reject(card.id, note="keep it open")
    assert ticket.result == "10 | A person refused: keep it open | refunded 3 in 2030", ticket.attentions[0].prompt
    assert lines(project / "ran") == ["model", "balance", "refund 3", "model"]
    assert ticket.usage.tokens > 0
