import pytest

from support.embedded import settle
from support.model import Error, call, shell


@pytest.fixture
async def app(project, open_app, model):
    project.write("bide.toml", f'[executors.m]\nkind = "llm"\nmodel = "qwen3:8b"\nbase_url = "{model.url}/v1"')
    project.write("policy.toml", '[[rule]]\non = "action"\ncommand = ["seq *", "sleep *"]\nstrength = "none"')
    app = await open_app()
    await app.submit("A job")
    return app


def results(model):
    return [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]


async def test_it_writes_reads_and_searches_with_no_interruption(app, model):
    model.script += [call("edit", path="a/b.txt", new="one\ntwo\n"), call("edit", path="a/b.txt", old="two", new="三")]
    model.script += [call("read", path="a/b.txt"), call("search", pattern="o.e"), "All done."]
    ticket = await settle(app)
    assert (ticket.phase, ticket.summary, ticket.usage.tokens) == ("person/review", "All done.", model.tokens())
    assert results(model)[2:] == ["one\n三\n", "./a/b.txt:1:one"]
    assert model.requests[0]["model"] == "qwen3:8b"


async def test_file_tools_stay_in_the_workspace(app, model, project):
    model.script += [shell(f"ln -s {project.folder} link")]
    model.script += [call("read", path="../../../bide.toml"), call("edit", path="link/x", new="x")]
    model.script += [call("search", pattern="a", path=str(project.folder))]
    await settle(app)
    await app.approve("1.1")
    await settle(app)
    assert ["outside the workspace" in result for result in results(model)[1:]] == [True] * 3
    assert not (project / "x").exists()


async def test_output_is_capped(app, model):
    model.script += [shell("seq 1000000")]
    await settle(app)
    (result,) = results(model)
    assert len(result) < 31_000 and "left out" in result and result.endswith("1000000\n[Exit status 0]")


async def test_the_pending_call_is_resumed_without_asking_the_model_again(app, model):
    model.script += [shell("echo as asked")]
    await settle(app)
    await app.approve("1.1", edit={"command": "echo as edited"})
    await settle(app)
    assert len(model.requests) == 2 and "as edited\n[Exit status 0]" in results(model)[0]


async def test_a_message_takes_the_place_of_the_pending_call(app, model):
    model.script += [shell("make x")]
    await settle(app)
    await app.say(1, "Leave that")
    assert (await settle(app)).phase == "person/review"
    assert results(model)[0].startswith("Not run") and "Leave that" in model.heard()


async def test_a_message_is_read_between_steps(app, model, project):
    def while_the_model_thinks():
        project.bide("say", 1, "Use tabs", "--bot", "linter")
        return shell("seq 1")

    model.script += [while_the_model_thinks]
    assert (await settle(app)).turns == 1
    assert "Use tabs" in model.heard()


async def test_a_wrong_call_goes_back_to_the_model(app, model):
    model.script += [call("ask_person", prompt="?", form={"properties": {"a": {"type": "object"}}}), call("read")]
    assert (await settle(app)).phase == "person/review"
    assert ["form is not valid" in results(model)[0], "path" in results(model)[1]] == [True, True]


@pytest.mark.parametrize("status", [408, 409, 429, 503])
async def test_a_passing_error_is_retried(app, model, status):
    model.script += [Error(status), "Done."]
    assert (await settle(app)).phase == "person/review"


async def test_a_dropped_connection_is_retried(app, model):
    model.script += [lambda: 1 / 0, "Done."]
    assert (await settle(app)).phase == "person/review"


async def test_a_refused_key_reaches_a_person(app, model):
    model.script += [Error(401)]
    assert "API key" in (await settle(app)).attentions[0].prompt and len(model.requests) == 1


async def test_retry_after_is_honoured(app, model, clock):
    model.script += [Error(429, headers={"Retry-After": "600"}), "Done."]
    assert "is held until" in (await settle(app)).waiting_for
    clock.advance(seconds=540)
    assert (await settle(app)).phase == "working/queued"
    clock.advance(seconds=61)
    assert (await settle(app)).phase == "person/review"


async def test_a_providers_key_is_not_sent_to_another_server(project, monkeypatch):
    from executors.llm.executor import Llm

    monkeypatch.setenv("OPENAI_API_KEY", "real")
    monkeypatch.setenv("DEEPSEEK_API_KEY", "deep")
    assert Llm(kind="llm", model="openai:m", base_url="http://127.0.0.1:1").connect().client.api_key == "none"
    assert Llm(kind="llm", model="deepseek:deepseek-chat").connect().client.api_key == "deep"


async def test_a_follow_up_continues_the_conversation_of_a_ticket_that_succeeded(app, model):
    model.script += ["I chose blue.", "Now green."]
    await settle(app)
    await app.approve("1.1")
    await app.retry(1, say="Make it green")
    assert (await settle(app)).summary == "Now green."
    assert "I chose blue." in model.heard() and "Make it green" in model.heard()
