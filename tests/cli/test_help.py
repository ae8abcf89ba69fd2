"""Help, completion and the command reference."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_with_no_command_it_points_to_the_demo(project):
    assert "bide demo" in project.bide().out


def test_the_commands_are_declared_without_loading_the_engine():
    code = "import sys, orchestrator.ui.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"sqlalchemy", "alembic", "anyio", "jsonschema", "orchestrator.ui.cli.session"}


@pytest.mark.parametrize(("line", "offered"), [("bide appr", "approve"), ("bide run --det", "--detach")])
def test_the_shell_completes_commands_and_options(project, line, offered):
    env = {"_BIDE_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    assert project.bide(env=env).out.split() == [offered]


def test_the_command_reference_is_current():
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    updated = runpy.run_path(str(ROOT / "scripts/command_reference.py"))["updated"]
    assert page == updated(page), "Run: python scripts/command_reference.py"
