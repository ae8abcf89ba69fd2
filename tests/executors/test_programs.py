"""Executors in child processes: the stdio protocol, shell commands, and flows named in bide.toml."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bide import BideError
from executors.stdio import read_line
from schemas.wire import LINES
from support.embedded import eventually, running, settle

PRELUDE = """\
import json, os, sys, time
def send(**line): print(json.dumps(line), flush=True)
def ask(**line): send(**line); return json.loads(input())
"""


def program(project, source, kind="stdio"):
    project.write("bot.py", PRELUDE + ("turn = json.loads(input())\n" if kind == "stdio" else "") + source)
    project.write("bide.toml", f'[executors.bot]\nkind = "{kind}"\ncommand = [{json.dumps(sys.executable)}, "bot.py"]')


async def test_state_journal_usage_and_inputs_cross_the_protocol(project, open_app):
    program(
        project,
        """
if not turn["journal"]:
    send(type="progress", text="thinking")
    send(type="usage", tokens=7, cost=0.5)
    assert ask(type="checkpoint", state={"n": 1}, append=["a", "b"]) == {"type": "saved"}
    assert ask(type="inputs") == {"type": "inputs", "inputs": []}
    send(type="ask", prompt="名字?")
else:
    send(type="ready", summary="", result=[turn[key] for key in ("ticket", "state", "journal", "inputs")])
""",
    )
    app = await open_app()
    await app.submit("job", body="details", data={"x": 1})
    await settle(app)
    await app.answer("1.1", "表")
    ticket = await settle(app)
    assert ticket.result == [
        {"id": 1, "title": "job", "body": "details", "data": {"x": 1}, "attachments": [], "mode": "work", "plan": None},
        {"n": 1, "text": "表"},
        ["a", "b"],
        [{"type": "answer", "attention": "1.1", "values": {"text": "表"}}],
    ]
    assert (ticket.usage.tokens, ticket.usage.cost) == (7, 0.5)
    assert "thinking" in [event.text for event in await app.log(1)]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("print('hello')", "not valid JSON"),
        ("send(type='raedy')", "Did you mean 'ready'"),
        ("send(type='ask')", "prompt: this is required"),
        ("send(type='ask', prompt='?', form={'properties': {'a': {'type': 'object'}}})", "The form is not valid"),
        ("print('x' * 17_000_000)", "16 MB"),
        ("send(type='ready', state={'x': 'x' * 9_000_000})", "8 MB"),
        ("sys.exit('out of memory')", "gave no report.\nout of memory"),
    ],
)
async def test_garbage_fails_that_ticket_with_its_cause(project, open_app, source, cause):
    program(project, f"if turn['ticket']['id'] == 1: {source}\nelse: send(type='ready')")
    app = await open_app()
    await app.submit("bad")
    await app.submit("good")
    (attention,) = (await settle(app)).attentions
    assert (attention.kind, (await app.show(2)).phase) == ("failed", "person/review")
    assert cause in attention.prompt


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)
FIELDS = st.sampled_from(sorted({name for line in LINES.values() for name in line.model_fields}))
NEAR_LINES = st.builds(lambda t, rest: {"type": t} | rest, st.sampled_from(list(LINES)), st.dictionaries(FIELDS, JSON))


@given(st.binary() | (JSON | NEAR_LINES).map(lambda value: json.dumps(value).encode()))
def test_any_line_is_read_or_refused(line):
    try:
        assert read_line(line).type in LINES
    except BideError as error:
        assert "The program's line" in error.message


async def test_an_answer_waits_for_a_program_that_was_removed(project, open_app, clock):
    source = "send(type='ready', result=turn['inputs']) if turn['inputs'] else send(type='ask', prompt='Name?')"
    program(project, source)
    app = await open_app()
    await app.submit("job")
    await settle(app)
    (project / "bot.py").unlink()
    await app.answer("1.1", "orders")
    ticket = await settle(app)
    assert ticket.phase == "person/delivery"
    assert "bot.py" in ticket.attentions[0].prompt
    program(project, source)
    clock.advance(seconds=5)
    assert (await settle(app)).result[0]["values"] == {"text": "orders"}


async def test_a_shell_command_gets_the_ticket_as_text_and_none_of_bides_secrets(project, open_app, monkeypatch):
    monkeypatch.setenv("BIDE_TOKEN", "secret")
    program(project, "print(json.dumps([os.getcwd(), dict(os.environ)]), file=open('seen', 'w'))", "shell")
    app = await open_app()
    await app.submit("$(touch pwned); 好", data={"a": [1]})
    ticket = await settle(app)
    folder, env = json.loads((project.work / "workspaces/1/seen").read_text())
    assert (ticket.phase, folder) == ("ended/succeeded", ticket.workspace)
    assert (env["BIDE_TICKET"], env["BIDE_TITLE"], env["BIDE_DATA"]) == ("1", "$(touch pwned); 好", '{"a": [1]}')
    assert "BIDE_TOKEN" not in env


async def test_a_message_to_a_running_shell_command_is_a_note_and_it_runs_once(project, open_app):
    runs, go = project / "runs", project / "go"
    source = f"print('run', file=open({str(runs)!r}, 'a'), flush=True)\nwhile not os.path.exists({str(go)!r}): pass"
    program(project, source, "shell")
    app = await open_app()
    await app.submit("deploy")
    async with running(app):
        await eventually(runs.exists)
        await app.say(1, "hurry")
        go.touch()
        assert (await app.wait(1)).phase == "ended/succeeded"
    assert runs.read_text() == "run\n"
    assert [event.type for event in await app.log(1) if event.text == "hurry"] == ["noted"]


async def test_a_flow_that_blocks_or_exits_holds_up_no_other(project, open_app):
    project.flow("""
        import os, time

        async def run(job):
            await job.progress("started")
            {"sleep": lambda: time.sleep(600), "exit": lambda: os._exit(3), "fine": print}[job.ticket.title]()
        """)
    app = await open_app()
    for title in ("sleep", "exit", "fine"):
        await app.submit(title)
    async with running(app):
        assert "status 3" in (await app.wait(2)).attentions[0].prompt
        assert (await app.wait(3)).phase == "person/review"
        assert (await app.stop(1)).phase == "ended/cancelled"
    assert (await settle(app)).waiting_for is None


async def test_a_flow_may_have_its_own_schemas_module_and_name_an_interpreter(project, open_app):
    project.write("schemas.py", "WHOSE = 'mine'")
    project.write("python", f'#!/bin/sh\nVIA=wrapper exec {sys.executable} "$@"').chmod(0o755)
    source = """
        import os, schemas
        from bide import Job, Refused

        async def run(job: Job):
            print("printing is safe")
            return [schemas.WHOSE, os.environ["VIA"]]
        """
    project.flow(source, 'python = "./python"')
    app = await open_app()
    await app.submit("job")
    assert (await settle(app)).result == ["mine", "wrapper"]
