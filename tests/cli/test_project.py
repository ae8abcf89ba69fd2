"""Starting a project, finding it, and mistakes in bide.toml."""

import pytest

from bide import Orchestrator

LINT = '[executors.lint]\nkind = "shell"\ncommand = ["true"]\n'


async def test_init_writes_a_project_that_works_and_says_where(project):
    assert "cd 'my work'\n  bide submit" in project.bide("init", "my work").out
    async with Orchestrator.open(project / "my work") as app:
        await app.submit("Say hello")
        await app.run(until_idle=True)
        assert [attention.prompt for attention in await app.inbox()] == ["Who should be greeted?"]


def test_init_overwrites_nothing(project):
    policy = project.write("policy.toml", "# Mine\n")
    assert "policy.toml" not in project.json("init")["written"]
    assert "already has a bide.toml" in project.refusal("init")["message"]
    assert policy.read_text() == "# Mine\n"


def test_init_on_a_terminal_allows_nothing_unattended_without_a_yes(project, terminal):
    terminal("init", "wary").reply("(y/N) ", "what").expect("Type y or n.").reply("(y/N) ", "").finish()
    terminal("init", "trusting").reply("(y/N) ", "Yes").finish()
    wary, trusting = ((project / name / "policy.toml").read_text() for name in ("wary", "trusting"))
    assert trusting.startswith(wary) and "pytest" in trusting.removeprefix(wary)


async def test_the_project_is_found_upward_or_by_name(project, app, tmp_path):
    await app.submit("Here")
    assert project.json("ls", cwd=project.write("deep/down/file", "").parent)
    assert project.json("ls", cwd=tmp_path, env={"BIDE_PROJECT": str(project.folder)})
    assert project.json("--project", project.folder, "ls", cwd=tmp_path, env={"BIDE_PROJECT": "elsewhere"})
    error = project.refusal("ls", cwd=tmp_path)
    assert error["code"] == "not_found" and "bide init" in error["message"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("slot = 2\n" + LINT, ["'slot'", "'slots'"]),
        (LINT + 'worksapce = "project"', ["executors.lint", "'worksapce'", "'workspace'"]),
        (LINT.replace("shell", "shel"), ["executors.lint", "kind", "'shell'"]),
        ('default_executor = "lnit"\n' + LINT, ["default_executor", "'lint'"]),
        (LINT + "retries = five", ["line 4"]),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_nearest_valid_word(project, text, names):
    project.write("bide.toml", text)
    error = project.refusal("ls")
    assert error["code"] == "invalid_config"
    assert all(name in error["message"] for name in ["bide.toml", *names]), error


def test_an_unknown_executor_gets_the_nearest_one(project, app):
    assert "Did you mean 'ok'?" in project.refusal("submit", "T", "--executor", "okk")["message"]
