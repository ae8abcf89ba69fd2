"""A password is in nothing that bide shows, sends or writes for people, and is removed when its ticket succeeds."""

import asyncio
import base64
import html
import json
import os
import random
import re
import shlex
import subprocess
from datetime import timedelta
from urllib.parse import quote, quote_plus

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bide import Action, Ask, BideError, Blocked, Failed, Ready
from orchestrator.lifecycle.masking import for_people, mask, restore
from orchestrator.service.actors import person
from orchestrator.ui.web.server import serving
from schemas.text.cutting import beginning, ending
from support.embedded import running, script, service_of, settle, start
from support.repository import commit, git

FORM = {"type": "object", "properties": {"pw": {"type": "string", "format": "password"}}, "required": ["pw"]}
AWKWARD = "\"'\\/ &<>%+=$`!*?é密🔑"
CORE = "Zq7xKw"
"""Every password here has this at both ends, so that any leak of one can be found by looking for it."""
PRINTED_AS = [
    str,
    json.dumps,
    repr,
    shlex.quote,
    quote,
    quote_plus,
    html.escape,
    lambda text: repr(text.encode()),
    lambda text: repr(f'it\'s "{text}"'),
    lambda text: json.dumps({"command": f"login {shlex.quote(text)}"}),
    lambda text: json.dumps(json.dumps([text]), ensure_ascii=False),
    lambda text: beginning(f"0123456789{text}", 18),
    lambda text: ending(f"{text}0123456789", 18),
]
passwords = st.text(AWKWARD + "ab\n\t", max_size=12).map(lambda middle: f"{CORE}{middle}{CORE}")


@given(passwords, st.sampled_from(PRINTED_AS))
def test_it_is_masked_however_a_program_prints_it(password, printed_as):
    masked = for_people(f"before {printed_as(password)} after", ((password, "token"),))
    assert CORE not in masked and masked.startswith("before ") and masked.endswith(" after")


@given(
    passwords, st.text("user:", max_size=5), st.sampled_from([base64.b64encode, base64.urlsafe_b64encode, bytes.hex])
)
def test_it_is_masked_inside_a_longer_text_in_base64_or_hex(password, before, encode):
    encoded = encode(f"{before}{password}@host".encode())
    masked = for_people(encoded if isinstance(encoded, str) else encoded.decode(), ((password, "token"),))
    assert len(re.sub(r"\*+\[.*?\]", "", masked)) <= 2 * len(f"{before}@host") + 4


@given(passwords, st.sampled_from(PRINTED_AS[:-2]), st.text("user:", max_size=3))
def test_every_encoding_is_put_back_as_it_was(password, printed_as, before):
    raw, secrets = f"{before}{password}@host".encode(), ((password, 'the "token"'), ("2024", "pin"))
    whole = [printed_as(password), base64.b64encode(raw).decode(), raw.hex(), raw.decode("latin-1"), 2024, 32303234]
    stored = json.dumps(mask(whole, secrets), ensure_ascii=False)
    assert CORE not in stored and json.loads(restore(stored, secrets)) == whole


def test_a_stored_mask_keeps_its_meaning_for_any_password():
    stored = '["********[pw, encoded 17]", "********[pw, encoded 1.16]", "********[pw, encoded]"]'
    assert json.loads(restore(stored, (('a/b "', "pw"),))) == ["a%2Fb%20%22", "a%2Fb+%5C%22", "********[pw, encoded]"]


async def test_a_retry_gives_a_flow_its_results_with_the_password_encoded_as_before(open_app):
    password, seen = f"{CORE} /@&é", []

    def log_in(given):
        return [f"pg://u:{quote(given, safe='')}@db", base64.b64encode(f"u:{given}".encode()).decode()]

    async def flow(job):
        seen.append(await job.step("log in", log_in, (await job.ask("?", FORM))["pw"]))
        await job.step("connect", len, seen[-1])
        return await job.ask("Go on?")

    app = await start(open_app, flow)
    await app.answer("1.1", {"pw": password})
    await settle(app)
    await app.stop(1)
    await app.retry(1)
    await app.answer((await settle(app)).attentions[0].id, {"pw": password})
    assert (await settle(app)).attentions[0].prompt == "Go on?" and seen == [log_in(password)] * 2


def careless(password, clock):
    """The steps of an executor that puts the password everywhere that it can."""
    text = " ".join(printed_as(password) for printed_as in PRINTED_AS)
    choices = {"type": "string", "enum": [password, "other"], "description": text}
    form = {"type": "object", "properties": {"dsn": {"type": "string", "default": text}, "pick": choices}}

    async def acts(turn):
        await turn.progress(text)
        turn.transcribe("result", "x" * 3995 + password + "x" * 9000 + text)
        await (await turn.start_process(["printf", "%s", "x" * 7995 + password + "\n" + text])).wait()
        await turn.spawn(
            f"Log in with {password}", key="k", body=text, data={"dsn": text, password: 1}, executor="child"
        )
        (turn.workspace / "settings").write_text(text)
        await turn.gate(Action(tool="login", args={"password": password, "deep": [{"as": text}]}, description=text))
        await turn.gate(Action(tool="shell", args={"command": f"mysql -p{shlex.quote(password)}"}))
        return Ask(prompt=text, form=form, state={"kept": text}, append=[{"value": text}])

    quota = Failed(error=text, retry_at=clock() + timedelta(hours=1))
    return Ask(prompt="?", form=FORM), acts, Blocked(reason=text), Failed(error=text), quota, Ready(summary=text)


async def everything_shown(project, app, url, token):
    tickets = await app.ls(all=True)
    commands = [["inbox"], ["ls", "--all"], ["log", "--all"], ["diff", 1], ["policy", "suggest", "--min", 1]]
    commands += [[verb, ticket.id] for ticket in tickets for verb in ("show", "log", "transcript")]
    commands += [["approve", 1], ["resume", 1, "--seen", 0]]
    started = [project.start(*words, *form) for words in commands for form in ([], ["--json"])]
    shown = [command.wait().out + command.err for command in started]
    paths = ["/", "/tickets", "/api/tickets?all=true", "/api/attentions", "/api/events?follow=false", "/tickets/1/diff"]
    async with httpx2.AsyncClient(
        base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False
    ) as client:
        for path in [*paths, *(f"/tickets/{ticket.id}?whole=true" for ticket in tickets)]:
            shown.append((await client.get(path)).raise_for_status().text)
    files = [(project / name).read_text() for name in ("told", "policy.toml") if (project / name).exists()]
    return "\n".join([*shown, *files, git(project.folder, "log", "--all", "--format=%B %D")])


@pytest.mark.parametrize("seed", range(2))
async def test_no_surface_has_it_at_any_point_in_a_tickets_life(project, open_app, clock, seed):
    password = CORE + "".join(random.Random(seed).sample(AWKWARD, k=len(AWKWARD))[seed * 6 :]) + CORE
    commit(project, {"a": ""})
    project.write(
        "bide.toml",
        '[notify.f]\ncommand = ["sh", "-c", "cat >> told"]\ngather = "0s"\n[checks.c]\ncommand = ["cat", "settings"]',
    )
    worker = script(*careless(password, clock), workspace="worktree", on_accept="squash", checks=["c"])
    app = await open_app(w=worker, child=script(Blocked(reason="x"), workspace="worktree"))
    await app.submit("job", executor="w")
    await settle(app)
    await app.answer("1.1", {"pw": password})
    _, token = await service_of(app).tokens.add(person(), "reader", False)
    seen = []
    async with serving(service_of(app), "127.0.0.1", 0) as url:
        while True:
            ticket = await settle(app)
            seen.append(ticket.phase)
            if ticket.phase not in ("person/blocked", "person/failed"):
                shown = await everything_shown(project, app, url, token)
                assert "********" in shown and re.findall(f"(?i).{{0,60}}{CORE}.{{0,20}}", shown) == []
            if ticket.phase == "person/review":
                assert "A password is in these changes" in project.bide("show", 1).out
            if ticket.phase == "ended/succeeded":
                break
            for attention in ticket.attentions:
                if attention.action:
                    assert "has a password in it" in project.refusal("approve", attention.id, "--always")["message"]
                if "resume" in attention.replies:
                    await app.resume(1)
                else:
                    await (app.answer(attention.id, {}) if attention.form else app.approve(attention.id))
            if not ticket.attentions:
                clock.advance(hours=2)
    assert {"person/answer", "person/blocked", "person/failed", "working/queued", "person/review"} <= set(seen)


async def answered(open_app, password, *steps):
    app = await open_app(w=(worker := script(Ask(prompt="?", form=FORM), *steps)))
    await app.submit("job")
    await settle(app)
    await app.answer("1.1", {"pw": password})
    return app, worker, await settle(app)


@pytest.fixture
def stored(project, database, request):
    def read():
        if database == "postgres":
            return request.getfixturevalue("postgres").dump(os.environ["BIDE_DATABASE"])
        # Closing the file in this process would give up SQLite's locks on it.
        return subprocess.run(["cat", *project.folder.glob(".bide/bide.db*")], capture_output=True).stdout

    return read


@pytest.mark.parametrize("ending", ["stopped while it waits", "stopped in a turn", "failed"])
async def test_it_goes_however_the_ticket_ends_and_a_retry_asks_again(project, open_app, stored, ending):
    password, steps, in_the_turn = f'{CORE}"é', [], asyncio.Event()
    project.write("policy.toml", '[[rule]]\nname = "give-up"\non = "failed"\nstrength = "stop"')

    async def flow(job):
        given = (await job.ask("?", FORM))["pw"]
        dsn = await job.step("log in", lambda: steps.append(1) or f"pg://u:{given}@db")
        if not in_the_turn.is_set():
            in_the_turn.set()
            if ending == "failed":
                raise ValueError(given)
            try:
                await (job.blocked(given) if ending == "stopped while it waits" else asyncio.Event().wait())
            finally:
                await job.progress(given)
        return {"is_whole": [given, dsn] == [password, f"pg://u:{password}@db"]}

    app = await start(open_app, flow)
    await app.answer("1.1", {"pw": password})
    async with running(app):
        await in_the_turn.wait()
        if ending != "stopped in a turn":
            await app.wait(1)
        if ending != "failed":
            await app.stop(1)
    assert (await settle(app)).phase.startswith("ended") and CORE.encode() not in stored()
    if ending == "stopped while it waits":
        return
    await app.retry(1)
    (question,) = (await settle(app)).attentions
    assert list(question.form["properties"]) == ["pw"]
    await app.say(1, "Do without it.")
    (question,) = (await settle(app)).attentions
    await app.answer(question.id, {"pw": password})
    assert (await settle(app)).attentions[0].work.result == {"is_whole": True} and steps == [1]


async def test_each_mask_names_its_field(open_app):
    async def drops(turn):
        await turn.gate(Action(tool="shell", args={"command": "psql -c 'drop database postgres'"}))

    _, _, ticket = await answered(open_app, "postgres", drops)
    assert ticket.attentions[0].action.args == {"command": "psql -c 'drop database ********[pw]'"}


async def test_it_leaves_the_database_when_its_ticket_succeeds(open_app, stored):
    password = f'{CORE}"\\{CORE}'
    step = Ask(prompt="Sure?", state={"kept": password}, append=[{"value": {"pw": password}}])
    app, _, _ = await answered(open_app, password, step, Ready(summary=password, result="fine"))

    await app.answer("1.2", "yes")
    await settle(app)
    assert CORE.encode() in stored()
    await app.approve("1.3")
    assert (await settle(app)).result == "fine" and re.findall(b"(?s).{0,200}" + CORE.encode(), stored()) == []
    assert (await app.fork("1.1")).phase == "person/answer"
    with pytest.raises(BideError, match="removed when it ended"):
        await app.fork("1.2")


async def test_a_result_is_whole_for_programs_and_masked_for_people_here_and_in_a_dependant(project, open_app):
    project.write("bide.toml", "")
    result = {"year": 2024, "note": "made in 2024"}
    app, _, _ = await answered(open_app, "2024", Ready(result=result), Blocked(reason="It was made in 2024."))
    await app.approve("1.2")
    assert (await settle(app)).result == result == project.json("show", 1)["result"]
    assert '{"year": "********[pw, a number]", "note": "made in ********[pw]"}' in project.bide("show", 1).out
    await app.submit("next", after=1)
    assert (await settle(app, 2)).attentions[0].prompt == "It was made in ********[pw]."


@pytest.mark.parametrize("password", ["password", "ready", "hard", "string", "review", "default", "properties"])
async def test_a_password_that_is_one_of_bides_own_words_breaks_nothing(project, open_app, password):
    project.write("bide.toml", "")
    app, _, ticket = await answered(open_app, password, Ask(prompt="Again?", form=FORM), Ready())
    assert ticket.attentions[0].form == FORM
    await app.answer("1.2", {"pw": password})
    await settle(app)
    project.write("other.toml", "")
    project.bide("policy", "replay", "other.toml")
    await app.approve("1.3")
    assert (await settle(app)).phase == "ended/succeeded"


async def test_what_a_person_sends_back_masked_reaches_the_executor_whole(open_app):
    form = {"type": "object", "properties": {"dsn": {"type": "string", "default": "pg://u:hunter2@old"}}}

    async def asks_twice(turn):
        await turn.gate(Action(tool="shell", args={"command": "mysql -phunter2 old"}))
        return Ask(prompt="Where?", form=form)

    app, worker, ticket = await answered(open_app, "hunter2", asks_twice, Ready())
    action, question = ticket.attentions
    await app.approve(action.id, edit={"command": action.action.args["command"].replace("old", "new")})
    await app.answer(question.id, {"dsn": question.form["properties"]["dsn"]["default"].replace("old", "new")})
    await settle(app)
    decision, answer = worker.seen[2]
    assert (decision["action"]["args"], answer["values"]) == (
        {"command": "mysql -phunter2 new"},
        {"dsn": "pg://u:hunter2@new"},
    )
