"""A merge that stops halfway through the user's files leaves them as they were."""

import os
import signal
import subprocess

import psutil
import pytest

from support.agents import require
from support.project import only, until
from support.repository import commit, git

WORK = "echo new > a.txt; rm b.txt; mkdir d; echo new > d/added; yes | head -c 6000000 > m.big; echo new > z.txt"


@pytest.fixture
def approved(project):
    table = f'kind = "shell"\ncommand = ["sh", "-c", "{WORK}"]\nworkspace = "worktree"\non_accept = "merge"'
    files = {"bide.toml": f"[executors.w]\n{table}", "policy.toml": '[defaults.ready]\nstrength = "hard"'}
    commit(project, files | {"m.big": "old\n", "z.txt": "old\n", "mine.txt": "old\n"})
    project.bide("submit", "job")
    project.bide("approve", only(project.settle())["id"])
    project.write("mine.txt", "not committed\n")


@pytest.mark.suite("sandbox")
def test_a_full_disk(project, approved):
    require(subprocess.run(["unshare", "-rm", "true"]).returncode == 0, "user namespaces", "use Linux")
    # The checkout is put on a small disk, for the merge alone.
    line = """p=$PWD; mv $p $p.real; mkdir $p; mount -t tmpfs -o size=3m t $p; cp -a $p.real/. $p; cd $p
        "$@"; cd /; rm -r $p.real; cp -a $p $p.real; umount $p; rmdir $p; mv $p.real $p"""
    project.wrapper = ["unshare", "-rm", "sh", "-c", line, "sh"]
    project.bide("run", "--until-idle")
    project.wrapper = []
    assert git(project.folder, "status", "--short") == "M mine.txt" and not (project / "d").exists()
    prompt = only(project.json("show", 1))["prompt"]
    assert "your files are untouched" in prompt and "Free some disk space" in prompt
    project.bide("resume", 1)
    assert project.settle()["phase"] == "ended/succeeded" and (project / "z.txt").read_text() == "new\n"


@pytest.mark.parametrize("then", ["held", "left to go on"])
def test_a_kill_of_git_and_the_scheduler(project, approved, tmp_path, then):
    project.write(".git/info/attributes", "m.big filter=slow")
    hangs = f"if [ $PWD = {project.folder} ] && mkdir {tmp_path}/hung; then sleep 600; fi; cat"
    git(project.folder, "config", "filter.slow.smudge", hangs)
    scheduler = project.start("run")
    until((tmp_path / "hung").exists)
    started = psutil.Process(scheduler.pid).children(recursive=True)
    scheduler.kill().wait()
    for process in started:
        os.kill(process.pid, signal.SIGKILL)
    assert (project / "a.txt").read_text() == "new\n" and (project / ".git/index.lock").exists()
    if then == "held":
        project.write("z.txt", "typed after the kill\n")
        assert "too late" in project.refusal("stop", 1)["message"]
        project.bide("pause", "--all")
        project.settle()
        assert git(project.folder, "status", "--short") == "M mine.txt\n M z.txt"
    else:
        assert project.settle()["phase"] == "ended/succeeded"
        assert git(project.folder, "status", "--short") == "M mine.txt" and (project / "d/added").exists()
