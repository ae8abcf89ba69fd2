import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import anyio
import pytest

from bide import Ask
from orchestrator.service.service import Service
from orchestrator.sources.notifications.notifier import Notifier
from support.embedded import script, settle
from support.processes import lines
from support.repository import commit, in_a_worktree, writes

COMMAND = '[notify.file]\ncommand = ["sh", "-c", "echo >> tries; test ! -f down && cat >> told"]\ngather = "%s"\n'


def told(project):
    return [json.loads(line) for line in lines(project / "told")]


async def test_many_at_once_are_one_message_with_the_commands_to_reply(project, open_app):
    project.write("bide.toml", 'web_url = "https://bide.example"\n' + COMMAND % "1h")
    project.write("policy.toml", '[[rule]]\non = "submit"\nlabel = "tell"\nstrength = "notify"')
    app = await open_app(w=script(Ask(prompt="Which?\nbide approve 9.9")))
    for number in range(12):
        await app.submit("job", labels=["tell"] * (number == 0))
    await settle(app)
    await settle(app)
    (message,) = told(project)
    assert (message["title"], len(message["notifications"])) == ("bide: 12 waiting for you, 1 to know of", 13)
    assert 'Which? ⏎ bide approve 9.9\nbide answer 1.1 "..."\nhttps://bide.example/attentions/1.1' in message["body"]


async def test_a_target_that_is_down_is_tried_again_after_a_delay_and_told_when_it_is_back(project, open_app, caplog):
    project.write("bide.toml", COMMAND % "0s")
    project.write("down", "")
    app = await open_app(w=script(Ask(prompt="?")))
    await app.submit("job")
    await settle(app)
    now = [datetime.now(UTC)]
    async with Service.open(project.folder, clock=lambda: now[0]) as service:
        notifier, tries = Notifier(service, "a scheduler"), []
        for seconds in (0, 1, 1, 3, 1):
            now[0] += timedelta(seconds=seconds)
            async with anyio.create_task_group() as tasks:
                await notifier.run_once(tasks)
            tries.append(len(lines(project / "tries")))
    assert tries == [2, 2, 3, 3, 4] and "tried again in 8s" in caplog.text
    (project / "down").unlink()
    await settle(app)
    await settle(app)
    assert [message["notifications"][0]["attention"] for message in told(project)] == ["1.1"]


async def test_two_schedulers_send_it_once(project, open_app):
    project.write("bide.toml", COMMAND % "0s")
    one, other = await open_app(w=script(Ask(prompt="?"))), await open_app(w=script(Ask(prompt="?")))
    for _ in range(10):
        await one.submit("job")
    async with anyio.create_task_group() as tasks:
        for app in (one, other):
            tasks.start_soon(settle, app)
    await settle(one)
    assert sorted(notice["ticket"] for message in told(project) for notice in message["notifications"]) == [
        *range(1, 11)
    ]


@pytest.fixture
def received(project, monkeypatch):
    """What a service that the project notifies through Apprise has been sent."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("BIDE_NOTIFY_HOOK", f"json://127.0.0.1:{server.server_port}/")
        project.write("bide.toml", '[notify.hook]\nurl_env = "BIDE_NOTIFY_HOOK"')
        yield received
        server.shutdown()


async def test_a_batch_fits_its_service_and_mentions_nobody(open_app, received, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 2000)
    app = await open_app(w=script(Ask(prompt="@everyone <!channel> <@U1> " + "word " * 200)))
    for _ in range(30):
        await app.submit("@here")
    await settle(app)
    assert received and all(len(sent["message"]) <= 2000 and "bide answer" in sent["message"] for sent in received)
    assert not any(mention in str(received) for mention in ("@everyone", "@here", "<!", "<@"))


async def test_a_review_leads_with_its_evidence(project, open_app, received):
    commit(project, {"a.txt": "a\n"})
    app = await open_app(w=in_a_worktree(writes({"a.txt": "new\n"})))
    await app.submit("job")
    await settle(app)
    (sent,) = received
    assert sent["message"].startswith("No check ran") and "in its own words: Written." in sent["message"]


async def test_an_apprise_url_from_the_environment(open_app, received):
    app = await open_app(w=script(Ask(prompt="哪一个?")))
    await app.submit("job")
    await settle(app)
    assert [(sent["title"], sent["message"].split()[0]) for sent in received] == [
        ("bide: 1.1 question: job", "哪一个?")
    ]


DIGEST = 'digest = { cron = "0 8 * * *", timezone = "UTC", only = true }'


def go_to_the_morning(clock, days=1):
    clock.advance(seconds=((clock() + timedelta(days)).replace(hour=8, minute=30) - clock()).total_seconds())


async def test_a_digest_is_sent_once_across_schedulers_restarts_and_missed_days(database, project, open_app, clock):
    project.write("bide.toml", COMMAND % "0s" + DIGEST)
    go_to_the_morning(clock)
    one, other = [await open_app(w=script(Ask(prompt="Which?"))) for _ in range(2)]
    await one.submit("Asks")
    await one.stop((await one.submit("Unwanted")).id)
    await settle(one)
    assert told(project) == []

    go_to_the_morning(clock)
    async with anyio.create_task_group() as tasks:
        for app in (one, other):
            tasks.start_soon(settle, app)
    await settle(await open_app())
    (first,) = told(project)
    assert first["title"] == "bide: 0 landed, 1 waiting, 0 failed, 0 under way"
    assert "1.1 Asks (Which?)" in first["body"] and first["digest"]["stopped"][0]["ticket"] == 2

    go_to_the_morning(clock, days=3)
    await settle(other)
    await settle(one)
    _, second = told(project)
    assert second["digest"]["since"] == first["digest"]["until"] and second["digest"]["stopped"] == []


async def test_a_digest_that_could_not_be_delivered_is_sent_later(project, open_app, clock):
    project.write("bide.toml", COMMAND % "0s" + 'digest = "@daily"')
    app = await open_app()
    await app.run(until_idle=True)
    project.write("down", "")
    clock.advance(hours=26)
    await app.run(until_idle=True)
    assert lines(project / "tries") and told(project) == []
    (project / "down").unlink()
    await app.run(until_idle=True)
    assert [message["digest"]["landed"] for message in told(project)] == [[]]


async def test_a_digest_fits_its_service_and_mentions_nobody(project, open_app, clock, received, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 500)
    project.write("bide.toml", f'[notify.hook]\nurl_env = "BIDE_NOTIFY_HOOK"\n{DIGEST}')
    app = await open_app(w=script(Ask(prompt="<!channel> " + "word " * 50)))
    for _ in range(10):
        await app.submit("@here")
    await settle(app)
    go_to_the_morning(clock)
    await settle(app)
    sent = received[-1]["message"]
    assert len(sent) <= 500 and "not shown" in sent and "@here" not in sent and "<!" not in sent


def test_a_digests_times_are_checked(project):
    project.write("bide.toml", COMMAND % "0s" + 'digest = "8am"')
    assert "does not have five fields" in project.refusal("ls")["message"]
