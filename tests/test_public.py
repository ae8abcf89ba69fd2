"""The public import, and the examples in the docs."""

import ast
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

import bide
from evaluator.policy import load_policy
from orchestrator.ui.cli.main import app
from support.embedded import settle

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python(source, folder):
    return subprocess.run([sys.executable, "-c", source], cwd=folder, capture_output=True, text=True)


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def test_every_public_name_is_there_and_documented():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in bide.__all__ if not getattr(bide, name) or f"`{name}" not in manual] == []


def test_a_flow_imports_nothing_heavy(tmp_path):
    source = "import sys; from bide import Job; print({'sqlmodel', 'alembic', 'typer'} & set(sys.modules))"
    assert python(source, tmp_path).stdout == "set()\n"


def test_a_module_that_hides_one_of_ours_is_named(tmp_path):
    (tmp_path / "schemas.py").touch()
    assert "Your module 'schemas'" in python("import bide", tmp_path).stderr


def test_a_missing_extra_is_named_with_how_to_install_it(project):
    project.write("bide.toml", "")
    without_fastapi = "import sys; sys.modules['fastapi'] = None; from orchestrator.ui.cli.main import main"
    served = python(f"{without_fastapi}; sys.argv = ['bide', 'serve', '--port', '0']; main()", project.folder)
    assert served.returncode == 1 and "from its clone, as '.[web]'" in " ".join(served.stderr.split())


def test_the_embedding_example_runs(tmp_path):
    (source,) = [block for block in blocks(ROOT / "docs/python.md", "python") if "Orchestrator.open" in block]
    ran = python(source, tmp_path)
    assert (ran.stderr, ran.stdout) == ("", "ended/succeeded {'strategy': 'online'}\n")


def test_the_stdio_example_runs(project):
    (source,) = blocks(ROOT / "docs/stdio.md", "python")
    project.write("bot.py", source)
    project.write("bide.toml", f'[executors.bot]\nkind = "stdio"\ncommand = ["{sys.executable}", "bot.py"]')
    project.bide("submit", "greet")
    project.settle()
    project.bide("answer", "1.1", "world")
    assert project.settle()["summary"] == "Hello, world"


def test_the_configuration_example_is_valid(project):
    project.write("bide.toml", blocks(ROOT / "docs/configuration.md", "toml")[0])
    assert project.json("submit", "job")["executor"] == "migrate"


@pytest.mark.parametrize("name", ["agents", "cockpit", "sandbox", "teamwork", "worktrees"])
async def test_the_other_settings_in_the_docs_are_valid(project, open_app, name):
    for block in blocks(ROOT / f"docs/{name}.md", "toml"):
        if block.startswith("[[rule]]"):
            assert load_policy(block).rules
            continue
        project.write("bide.toml", f'[executors.codex]\nkind = "acp"\nagent = "codex"\n{block}')
        assert (await (await open_app()).submit("job", executor="codex")).id


async def test_the_executor_example_runs(project, open_app):
    defined = {}
    (source,) = [block for block in blocks(ROOT / "docs/python.md", "python") if "(Executor)" in block]
    exec(source, defined)
    project.write("Makefile", "it:\n\ttouch made")
    app = await open_app(make=defined["Make"](kind="make", target="it", workspace="project"))
    await app.submit("job")
    await app.approve((await settle(app)).attentions[0].id)
    assert (await settle(app)).phase == "person/review" and (project / "made").exists()


def test_the_commands_in_the_docs_are_ones_that_bide_takes():
    shell = "".join(block for page in PAGES for block in blocks(page, "sh"))
    lines = re.findall(r"(?m)(?:^|\| )bide +([^#\s].*)", shell)
    for line in lines:
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("bide", words)
    assert len(lines) > 10


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


def test_the_phase_table_is_the_codes():
    generator = runpy.run_path(str(ROOT / "scripts/phase_table.py"))
    assert generator["PAGE"].read_text() == generator["current"](), "Run: python scripts/phase_table.py"


def test_the_policy_examples_pass_their_check(project):
    project.write("bide.toml", "")
    project.write("hours.py", blocks(ROOT / "docs/policy.md", "python")[0])
    project.write("policy.toml", 'python = ["hours.py:decide"]\n' + blocks(ROOT / "docs/policy.md", "toml")[0])
    assert [example["passed"] for example in project.json("policy", "check")["examples"]] == [True]


def test_only_the_front_ends_tell_a_person_which_command_to_type():
    names = "|".join(typer.main.get_command(app).commands)
    core = [ROOT / name for name in ("schemas", "evaluator", "executors", "orchestrator")]
    exempt = (ROOT / "orchestrator/ui", ROOT / "orchestrator/sources", ROOT / "schemas/attentions.py")
    files = [file for folder in core for file in folder.rglob("*.py") if not any(map(file.is_relative_to, exempt))]
    advice = []
    for file in files:
        tree = ast.parse(file.read_text())
        docstrings = [node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)]
        texts = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings]
        advice += [(file.name, text) for text in texts if re.search(rf"(`|: )bide ({names})\b", str(text))]
    assert len(files) > 100 and advice == []
