"""The real programs, and bide's own loop, inside real bubblewrap. The models are scripted."""

import pytest

from support.agents import EVERY_AGENT, require_a_sandbox
from support.model import call, shell
from support.processes import processes_in
from support.project import only, until
from support.repository import git

FIX = call("edit", path="calc.py", old="    return a - b", new="    return a + b")
REPORT = call("report", summary="Fixed add.")
FETCH = "curl -sS --proxytunnel http://new.test/"


@pytest.fixture
def use_sandboxed(project, use, internet, tmp_path):
    """The agent has none of the settings with which the other tests keep it from calling home."""
    require_a_sandbox()

    def configure(agent, table=""):
        use(agent, f"sandbox = true\n{table}")
        quiet = ("DISABLE_", "OPENCODE_PURE", "npm_config_offline")
        project.env = {name: value for name, value in project.env.items() if not any(it in name for it in quiet)}
        if agent == "codex":
            config = tmp_path / "home/.codex/config.toml"
            noisy = ("check_for_update", "analytics", "feedback", "otel", "features")
            config.write_text("\n".join(line for line in config.read_text().split("\n") if not line.startswith(noisy)))

    return configure


def files_in(folder):
    files = (path for path in folder.rglob("*") if not path.is_relative_to(folder / "state/bide"))
    return {path: path.read_bytes() for path in files if path.is_file()}


@pytest.mark.parametrize("agent", EVERY_AGENT)
def test_from_a_ticket_to_a_merge_it_is_asked_only_about_a_new_host(
    project, model, use_sandboxed, internet, tmp_path, agent
):
    (secret := tmp_path / "secret").write_text("the-secret-text")
    model.script += [shell("python3 -c 'print(6 * 7111)' > $(mktemp) && echo $((6 * 7111))"), shell(f"cat {secret}")]
    model.script += [call("read", path="calc.py"), FIX]
    model.script += [shell("git commit -qam Draft && git commit -q --amend -m 'Make add add'")]
    model.script += [shell(FETCH), REPORT]
    use_sandboxed(agent)
    home_before = files_in(tmp_path / "home")

    scheduler = project.start("run")
    asked = only(project.json("wait", 1))
    assert asked["action"] == {"tool": "fetch", "args": {"host": "new.test", "port": 80}, "diff": None, "during": FETCH}
    assert "42666" in model.heard() and "the-secret-text" not in model.heard()
    assert f"The sandbox hides {secret}" in model.heard() and "sandbox.read" in project.bide("log", 1).out
    until(lambda: project.json("show", 1)["usage"]["seconds"] and not processes_in(project.work / "workspaces"))
    scheduler.kill().wait()

    project.bide("approve", asked["id"])
    ticket = project.settle()
    assert (ticket["phase"], ticket["summary"]) == ("person/review", "Fixed add."), ticket
    assert internet.seen == ["CONNECT new.test:80"] and "page of new.test" in model.heard()
    assert "no longer has its conversation" not in project.bide("log", 1).out

    project.bide("approve", only(ticket)["id"])
    assert project.settle()["phase"] == "ended/succeeded"
    assert git(project.folder, "log", "-1", "--format=%s") == "Make add add"
    assert "a + b" in (project / "calc.py").read_text() and files_in(tmp_path / "home") == home_before


@pytest.mark.parametrize("agent", ["claude", "llm"])
def test_quick_replies_reach_the_very_same_commands(project, model, use_sandboxed, internet, agent):
    model.script += [shell(FETCH), shell("curl -sS --proxytunnel http://no.test/"), REPORT]
    use_sandboxed(agent, 'linger = "5m"')
    project.start("run")
    project.bide("approve", only(project.json("wait", 1))["id"])
    project.bide("reject", only(project.json("wait", 1))["id"], "--note", "Not there")
    ticket = project.json("wait", 1)
    assert (ticket["phase"], ticket["turns"], ticket["summary"]) == ("person/review", 1, "Fixed add.")
    assert internet.site.seen == ["new.test/"] and "no.test:80: Not there" in model.heard()


@pytest.mark.parametrize("agent", ["claude", "llm"])
def test_a_command_whose_connection_was_rejected_is_not_run_again(project, model, use_sandboxed, agent):
    model.script += [shell(f"echo once >> runs; {FETCH}"), REPORT]
    use_sandboxed(agent)
    project.bide("reject", only(project.settle())["id"], "--note", "Not there")
    assert project.settle()["phase"] == "person/review" and "Not there" in model.heard()
    assert (project.work / "workspaces/1/runs").read_text() == "once\n"


def test_a_rule_still_holds_a_command_and_the_card_has_the_agents_words(project, model, use_sandboxed):
    model.script += [shell("git tag v1"), REPORT]
    use_sandboxed("claude")
    project.write("policy.toml", 'rule = [{ on = "action", command = "git tag *", strength = "hard" }]')
    assert only(project.settle())["action"]["description"].startswith("Wording")
    assert "In its own words: Wording" in project.bide("show", 1).out
    project.bide("approve", "1.1")
    assert project.settle()["phase"] == "person/review"


def test_the_llms_edit_tool_is_confined_too(project, model, use_sandboxed):
    model.script += [call("edit", path=".git", new="gitdir: elsewhere", overwrite=True), REPORT]
    use_sandboxed("llm")
    project.bide("approve", only(project.settle())["id"])
    assert project.settle()["phase"] == "person/review" and "Read-only file system" in model.heard()
