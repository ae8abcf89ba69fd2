"""Two published projects, from `bide init` to a merge, with the real Claude program in a sandbox.

They are downloaded, so they run under `make published-projects` and not with the other tests.
"""

import shutil
import subprocess
import sys
import tarfile
import tomllib

import pytest

from support import agents
from support.model import call, shell
from support.repository import git

PROJECTS = {
    "python": {
        "download": [
            sys.executable,
            "-m",
            "pip",
            "download",
            "--no-deps",
            "--no-binary=cachetools",
            "cachetools==5.5.2",
        ],
        "edit": ("src/cachetools/keys.py", "Key functions for memoizing", "Functions that make keys for memoizing"),
        "tests": ("pytest -q | tail -3", " passed"),
    },
    "node": {
        "download": ["npm", "pack", "text-table@0.2.0"],
        "edit": ("index.js", "function dotindex (c) {", "// Where the decimal point is.\nfunction dotindex (c) {"),
        "tests": ("npm test | tail", "total ."),
    },
}


def unpack(download, folder, scratch):
    (scratch / "download").mkdir()
    subprocess.run(download, cwd=scratch / "download", check=True, capture_output=True)
    (archive,) = (scratch / "download").iterdir()
    with tarfile.open(archive) as opened:
        opened.extractall(scratch / "unpacked", filter="data")
    (top,) = (scratch / "unpacked").iterdir()
    for built in top.glob("**/*.egg-info"):
        shutil.rmtree(built)
    top.replace(folder)


@pytest.mark.parametrize("name", PROJECTS)
def test_it_reaches_its_review_unasked_with_what_init_wrote(project, model, tmp_path, name):
    (path, old, new), (run_tests, on_success) = PROJECTS[name]["edit"], PROJECTS[name]["tests"]
    unpack(PROJECTS[name]["download"], project.folder, tmp_path)
    for command in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "Release"]):
        git(project.folder, *command)
    project.env = agents.environment("claude", tmp_path / "home", model.url)
    model.script += [call("read", path=path), call("edit", path=path, old=old, new=new), shell(run_tests)]
    model.script += [shell("git commit -qam 'Reword'"), call("report", summary="Reworded.")]

    project.bide("init")
    written = tomllib.loads((project / "bide.toml").read_text())
    assert written["executors"]["claude"]["sandbox"] and project.json("doctor")["ok"]
    project.bide("submit", "Reword it")
    (review,) = project.settle()["attentions"]
    assert (review["id"], review["kind"]) == ("1.1", "review"), project.bide("log", 1).out
    assert [check["passed"] for check in review["work"]["checks"]] == [True] and on_success in model.heard()

    project.bide("approve", "1.1")
    assert project.settle()["phase"] == "ended/succeeded"
    assert new in (project / path).read_text() and git(project.folder, "diff", "--name-only", "HEAD~") == path
