"""The real programs, and bide's own loop, when their provider or their model lets them down."""

import time
from datetime import UTC, datetime

import pytest

from support.agents import EVERY_AGENT, for_each
from support.model import Error, Reply, call, prose, shell
from support.project import only

REPORT = call("report", summary="Fixed add.")


def seconds_held(project):
    (hold,) = project.json("resume", "--all")["holds"]
    return datetime.fromisoformat(hold["until"]).timestamp() - time.time()


@for_each(EVERY_AGENT, usually=["codex", "llm"])
def test_a_conversation_that_outgrows_the_context_goes_on(project, model, use, agent):
    def ask_at_length():
        model.context = model.bills[-1].input + 4000
        return Reply(prose(2000), call=call("ask_person", prompt="Which style?"))

    model.script += [call("read", path="calc.py"), ask_at_length, *[REPORT] * 5]
    use(agent)
    project.bide("answer", only(project.settle())["id"], "baroque")
    ticket = project.settle()
    assert (ticket["phase"], ticket["summary"]) == ("person/review", "Fixed add."), ticket
    assert "baroque" in model.heard() and model.bills[-1].input <= model.context


@for_each(EVERY_AGENT, usually=["claude", "llm"])
def test_an_empty_or_cut_off_reply_is_never_ready(project, model, use, agent):
    cut_off = Reply("I have changed the first half of", is_cut_off=True)
    model.script += [Reply(), Reply(thought="Hmm."), cut_off, REPORT]
    use(agent)
    ticket = project.settle()
    assert (ticket["phase"], ticket["summary"]) == ("person/review", "Fixed add."), ticket


@pytest.mark.parametrize("agent", ["codex", "llm"])
def test_a_model_that_only_gives_empty_replies_ends_at_a_card(project, model, use, agent):
    model.script += [Reply()] * 30
    use(agent)
    assert only(project.settle())["kind"] == "failed" and len(model.requests) < 10


def test_the_llm_is_told_when_its_call_was_cut_off(project, model, use):
    model.script += [Reply(call=call("edit", path="big.txt", new="line\n" * 100), is_cut_off=True), REPORT]
    use("llm")
    assert only(project.settle())["work"]["changes"]["paths"] == [] and "The call was cut off" in model.heard()


@for_each(EVERY_AGENT, usually=["llm"])
def test_broken_text_fails_neither_a_turn_nor_a_later_step(project, model, use, agent):
    broken = "half \ud83d of an emoji, \x00, \x1b[2J and [bold]"
    model.script += [Reply(broken, call=call("edit", path="calc.py", old="    return a - b", new="    return a + b"))]
    model.script += [f"Done: {broken}."]
    use(agent)
    project.write("bide.toml", (project / "bide.toml").read_text().replace('"merge"', '"squash"'))
    project.bide("approve", only(project.settle())["id"])
    assert project.settle()["phase"] == "ended/succeeded"
    assert all("\x1b" not in project.bide(command, 1).out for command in ("show", "log", "transcript"))


def test_a_limit_for_the_minute_holds_claude_only_briefly(project, model, use):
    message = "This request would exceed your organization's rate limit of 30,000 input tokens per minute."
    model.script += [Error(429, message, {"Retry-After": "5"}), REPORT]
    use("claude")
    project.start("run")
    assert project.json("wait", 1)["summary"] == "Fixed add."


def test_a_spent_subscription_holds_the_executor(project, model, use):
    reset = int(datetime.now(UTC).timestamp()) + 7200
    model.script += [Error(429, {"error": {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": reset}})]
    use("codex")
    ticket = project.settle()
    assert ticket["phase"] == "working/queued" and "Executor agent is held until" in ticket["waiting_for"]
    assert seconds_held(project) == pytest.approx(reset - time.time(), abs=120)


@for_each(EVERY_AGENT, usually=["llm"])
def test_a_refused_login_is_one_card_and_the_other_tickets_wait_for_it(project, model, use, agent):
    model.script += [Error(401, "Incorrect API key provided.")] * 20
    # The very first time that opencode runs, two of it cannot make its database at once.
    use(agent, "slots = 1" if agent == "opencode" else "")
    project.bide("submit", "Another")
    project.bide("run", "--until-idle")
    (card,) = project.json("inbox")
    other = project.json("show", 3 - card["ticket"])
    assert "The other tickets of agent wait" in card["prompt"] and other["phase"] == "working/queued"

    model.script[:] = ["Done.", "Done."]
    project.bide("resume", card["ticket"])
    assert [project.settle(ticket)["phase"] for ticket in (1, 2)] == ["person/review"] * 2


@pytest.mark.parametrize(
    ("agent", "variable"), [("claude", "ANTHROPIC_API_KEY"), ("codex", "OPENAI_API_KEY"), ("gemini", "GEMINI_API_KEY")]
)
def test_the_key_that_a_missing_login_advises_really_works(project, model, use, tmp_path, agent, variable):
    model.script += [call("ask_person", prompt="Which style?"), REPORT]
    use(agent)
    logged_in = dict(project.env)
    # Gemini takes an address of its own for a way of logging in.
    project.env |= {variable: "", "GOOGLE_GEMINI_BASE_URL": ""}
    if agent == "codex":
        config = tmp_path / "home/.codex/config.toml"
        config.write_text(config.read_text().replace('env_key = "MOCK_KEY"', "requires_openai_auth = true"))
    assert f"set {variable}" in only(project.settle())["prompt"]

    project.env = logged_in | {variable: "the-key"}
    project.bide("resume", 1)
    project.bide("answer", only(project.settle())["id"], "long")
    assert project.settle()["summary"] == "Fixed add." and "the-key" in str(model.headers[-1])
    assert "recap" not in project.bide("log", 1).out


def test_an_account_with_no_credit_is_not_retried(project, model, use):
    error = {"message": "You exceeded your current quota.", "type": "insufficient_quota", "code": "insufficient_quota"}
    model.script += [Error(429, {"error": error})]
    use("llm")
    assert "no credit" in only(project.settle())["prompt"] and len(model.requests) == 1


@pytest.mark.parametrize("agent", ["claude", "llm"])
def test_retry_fresh_starts_a_new_conversation_with_a_recap(project, model, use, tmp_path, agent):
    model.script += [Reply("A wrong idea.", call=call("ask_person", prompt="Which style?"))]
    model.script += [shell(f"touch {tmp_path}/never"), REPORT]
    use(agent)
    project.bide("answer", only(project.settle())["id"], "baroque")
    project.settle()
    project.bide("retry", 1, "--fresh")
    assert project.settle()["summary"] == "Fixed add." and not (tmp_path / "never").exists()
    assert all(words in model.heard() for words in ("It subtracts.", "Which style?", "baroque"))
    assert "A wrong idea." not in model.heard()
