"""Keys and refresh tokens stay outside the sandbox, and a login is refreshed once."""

import json
import os
import time
from datetime import UTC, datetime

import pytest

from support.accounts import Accounts, id_token, jwt
from support.agents import ACP, for_each, require_a_sandbox
from support.model import Error, Reply, call, shell
from support.project import only

TICKETS = int(os.environ.get("BIDE_TEST_LOGINS", 3))
SEARCH = (
    "{ env; cat /proc/*/environ /proc/*/cmdline /proc/*/root/tmp/*/login/.c*; grep -RIsh made-up- ~/. /tmp; } "
    "2>/dev/null | grep -ao 'made-up-[a-z]*-[0-9]\\|ey[J][A-Za-z0-9._-]*' | sort -u > found.txt; test -e found.txt"
)


@pytest.fixture(autouse=True)
def home(tmp_path):
    require_a_sandbox()
    return tmp_path / "home"


@pytest.fixture
def accounts(tmp_path):
    accounts = Accounts(tmp_path)
    yield accounts
    accounts.close()


def put(file, settings):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(settings))
    return file


def found_by(ticket):
    with open(f"{ticket['workspace']}/found.txt") as file:
        return file.read()


@pytest.mark.parametrize("agent", ACP)
def test_the_model_gets_the_key_and_no_command_finds_it_and_the_bill_is_exact(project, model, use, home, agent):
    cut_off = Reply("This ends like a whole sentence.", is_cut_off=True)
    model.script += [shell(SEARCH), call("ask_person", prompt="Go on?"), cut_off, "It is all done"]
    use(agent, "sandbox = true")
    project.env = {name: value.replace("dummy", "made-up-key-1") for name, value in project.env.items()}
    if agent == "claude":
        secrets = {"ANTHROPIC_API_KEY": project.env.pop("ANTHROPIC_API_KEY"), "OTHER_TOKEN": "made-up-other-1"}
        put(home / ".claude/settings.json", {"env": secrets})
        put(home / ".claude/.claude.json", {"primaryApiKey": "made-up-key-2", "projects": {"/x": {"a": "made-up-x-1"}}})
    elif agent == "codex":
        put(home / ".codex/auth.json", {"OPENAI_API_KEY": "made-up-key-2"})
    elif agent == "opencode":
        put(home / "data/opencode/auth.json", {"groq": {"type": "api", "key": "made-up-key-2"}})
    else:
        (home / ".gemini/.env").write_text(f"GEMINI_API_KEY={project.env.pop('GEMINI_API_KEY')}\n")
    project.bide("answer", only(project.settle())["id"], "yes")
    ticket = project.settle()
    assert (ticket["phase"], found_by(ticket)) == ("person/review", "") and ticket["summary"].endswith("It is all done")
    assert all("made-up-key-1" in str(headers) and "bide-keeps" not in str(headers) for headers in model.headers)
    assert (ticket["usage"]["tokens"], ticket["usage"]["cost"]) == (model.tokens(), pytest.approx(model.cost()))


def test_a_key_in_the_executors_own_table_reaches_no_check(project, model, use):
    check = '[checks.c]\ncommand = ["sh", "-c", "env"]'
    use("claude", f'sandbox = true\nenv = {{ ANTHROPIC_API_KEY = "made-up-key-1", A = "b" }}\nchecks = ["c"]\n{check}')
    (result,) = only(project.settle())["work"]["checks"]
    assert "A=b" in result["output"] and "made-up" not in result["output"] and "made-up-key-1" in str(model.headers[-1])


def test_the_gateway_serves_nothing_but_the_model(project, model, use):
    paths = ("v1/files", "v1/messages/batches", "../v1/messages", "v1/files/../messages")
    line = "; ".join(f"curl -s --path-as-is -d '{{}}' $ANTHROPIC_BASE_URL/{path}" for path in paths)
    model.script += [shell(f"({line}) > found.txt"), "Done."]
    use("claude", "sandbox = true")
    assert found_by(project.settle()).count("passes on only calls of a model") == len(paths)


@for_each(ACP, usually=["opencode"])
def test_a_limit_stops_the_next_request(project, model, use, agent):
    model.script += [shell(f"seq {number}000 {number}999") for number in range(1, 60)]
    use(agent, "sandbox = true\nlimits = { tokens = 60000 }")
    ticket = project.settle()
    assert only(ticket)["on"] == "limit" and ticket["usage"]["tokens"] == model.tokens()
    assert model.tokens() - model.bills[-1].total < 60_000 <= model.tokens()


@for_each(ACP, usually=["opencode"])
def test_a_long_retry_after_holds_the_executor_for_just_that_time(project, model, use, agent):
    model.script += [Error(429, "Slow down.", {"Retry-After": "600"})]
    use(agent, "sandbox = true")
    assert project.settle()["phase"] == "working/queued" and len(model.requests) == 1
    (hold,) = project.json("resume", "--all")["holds"]
    assert (datetime.fromisoformat(hold["until"]) - datetime.now(UTC)).total_seconds() == pytest.approx(570, abs=30)


def log_in_to_claude(project, home, accounts):
    del project.env["ANTHROPIC_API_KEY"]
    login = {
        "accessToken": "expired",
        "refreshToken": accounts.refresh_token,
        "expiresAt": int(time.time() - 60) * 1000,
    }
    login |= {"scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}
    return put(home / ".claude/.credentials.json", {"claudeAiOauth": login})


def log_in_to_codex(project, home, accounts):
    config = home / ".codex/config.toml"
    config.write_text(config.read_text().replace('env_key = "MOCK_KEY"', "requires_openai_auth = true"))
    tokens = {"id_token": id_token(), "access_token": jwt(exp=1), "refresh_token": accounts.refresh_token}
    login = {"auth_mode": "chatgpt", "tokens": tokens | {"account_id": "account-1"}}
    return put(home / ".codex/auth.json", login | {"last_refresh": datetime.now(UTC).isoformat()})


@pytest.mark.parametrize(("agent", "log_in"), [("claude", log_in_to_claude), ("codex", log_in_to_codex)])
def test_an_expired_subscription_is_refreshed_once_for_all_tickets(project, model, use, home, accounts, agent, log_in):
    def step():
        return "Done." if "found.txt" in model.heard() else shell(SEARCH)

    model.script += [step] * (2 * TICKETS + 5)
    model.accepts = lambda headers: headers["Authorization"] == f"Bearer {accounts.access_token}"
    use(agent, "sandbox = true")
    project.write("bide.toml", f"slots = {TICKETS}\n{(project / 'bide.toml').read_text()}")
    project.env |= accounts.env
    file = log_in(project, home, accounts)
    project.bide("submit", "--from", "-", stdin='{"title": "Another one"}\n' * (TICKETS - 1))
    scheduler = project.start("run")
    tickets = [project.json("wait", number) for number in range(1, TICKETS + 1)]
    assert [(it["phase"], it["turns"]) for it in tickets] == [("person/review", 1)] * TICKETS, scheduler.err
    assert {found_by(ticket) for ticket in tickets} == {""}
    assert (accounts.refreshes, accounts.replays) == (1, 0) and accounts.refresh_token in file.read_text()
    said = " ".join(project.bide("doctor").out.split())
    assert ("short-lived token, hidden from its commands" in said) == (agent == "claude")
    assert agent == "claude" or model.headers[-1]["chatgpt-account-id"] == "account-1"


def test_claudes_read_tool_cannot_open_its_login(project, model, use, home, accounts):
    def read_it():
        with open(project.work / "workspaces/1/found.txt") as file:
            return call("read", path=f"{file.read().strip()}/.credentials.json")

    model.script += [shell("dirname $CLAUDE_CODE_SHELL_PREFIX | sed 's,$,/login,' > found.txt"), read_it, "Done."]
    use("claude", "sandbox = true")
    project.env |= accounts.env
    log_in_to_claude(project, home, accounts)
    assert "/login" in found_by(project.settle()) and accounts.access_token not in model.heard()


def test_gemini_refreshes_its_google_login_outside_and_only_the_access_token_goes_in(project, use, home, accounts):
    use("gemini", "sandbox = true\nretries = 0")
    project.env |= accounts.env | {"GEMINI_API_KEY": "", "GOOGLE_GEMINI_BASE_URL": ""}
    put(home / ".gemini/settings.json", {"security": {"auth": {"selectedType": "oauth-personal"}}})
    login = {"access_token": "expired", "refresh_token": accounts.refresh_token, "expiry_date": 1000}
    file = put(home / ".gemini/oauth_creds.json", login)
    project.settle()
    assert (accounts.refreshes, accounts.replays) == (1, 0) and accounts.access_token in file.read_text()
    assert accounts.tokens_checked >= 2, "Google's own service is not mocked, but the agent signs in inside too."
