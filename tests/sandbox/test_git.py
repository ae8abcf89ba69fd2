"""Git inside the sandbox, and that nothing written there is run by git outside."""

import sys

import pytest

from support.agents import require_program
from support.project import Project, until
from support.repository import commit, git, hook

MERGE = 'on_accept = "merge"'
REVIEWED = '[defaults.ready]\nstrength = "hard"'


def subjects(project, name):
    return git(project.folder, "log", "--format=%s", name).splitlines()


def test_it_commits_amends_and_rebases_on_its_own_branch(box, project, either_user):
    box.at_home(".gitconfig", '[user]\nname = "Zoë \\"Z\\" 王"\nemail = z@example.invalid')
    git(project.folder, "checkout", "-qb", "ahead")
    commit(project, {"b.txt": "b\n"})
    git(project.folder, "checkout", "-q", "main")
    script = """
        set -e
        echo 1 > one && git add one && git commit -qm Draft && git commit -q --amend -m One
        echo 2 > two && git add -A && git commit -qm Two
        git rebase -q ahead
        test -z "$(git status --porcelain)" && git branch --show-current
        """
    assert box.output(script, MERGE) == "bide/1-job"
    assert subjects(project, "main")[:3] == ["Two", "One", "Change b.txt"]
    assert git(project.folder, "log", "-1", "--format=%an") == 'Zoë "Z" 王'


def test_it_cannot_move_another_branch_or_harm_shared_history(box, project, either_user):
    git(project.folder, "tag", "v1")
    git(project.folder, "branch", "other")
    git(project.folder, "remote", "add", "origin", "https://me:TOKEN@example.invalid/repo")
    before = git(project.folder, "for-each-ref", "refs/heads/main", "refs/heads/other", "refs/tags")
    script = f"""
        git remote -v
        git commit -q --allow-empty -m Mine
        git update-ref refs/heads/main HEAD; git branch -D other; git tag -f v1; git tag v2
        git push {project.folder} HEAD:other; git replace HEAD~ HEAD
        echo x > {project.folder}/.git/refs/heads/main
        chmod -R u+w {project.folder}/.git/objects; rm -rf {project.folder}/.git/objects
        git replace -d HEAD~; git gc -q --prune=now
        """
    assert "https://example.invalid/repo" in (output := box.output(f"({script}) 2>/dev/null")) and "TOKEN" not in output
    assert git(project.folder, "for-each-ref", "refs/heads/main", "refs/heads/other", "refs/tags") == before
    assert not git(project.folder, "for-each-ref", "refs/replace") and subjects(project, "bide/1-job")[0] == "Mine"
    git(project.folder, "fsck", "--full")


def arm(ran):
    """Shell lines that make git run a program, in every way that a repository's own files can."""
    return f"""
        printf '#!/bin/sh\\ntouch {ran}; cat\\n' > ~/run.sh; chmod +x ~/run.sh
        arm() {{
            git config core.fsmonitor ~/run.sh; git config filter.x.clean ~/run.sh; git config filter.x.smudge ~/run.sh
            hooks=$(git rev-parse --git-common-dir)/hooks; mkdir -p $hooks
            for name in post-checkout post-merge reference-transaction post-index-change pre-commit; do
                cp ~/run.sh $hooks/$name
            done
        }}
        """


def test_its_configuration_hooks_and_nested_repositories_run_nothing_outside(box, project):
    ran = box.scratch / "ran"
    project.write("policy.toml", REVIEWED)
    nest = """
        for folder in nested nested/deeper; do
            mkdir $folder; (cd $folder; git init -q; echo '* filter=x' > .gitattributes; echo 1 > f; git add -A
            git -c user.name=a -c user.email=a@example.invalid commit -qm n; arm; sleep 1; echo 2 > f)
        done
        git add nested; git commit -qm Nested; arm
        echo 'gitdir: nested/.git' > .git; mv .git gone; echo '* filter=x' > .gitattributes
        touch armed; while [ ! -e go.log ]; do sleep 0.05; done
        """
    box.submit(arm(ran) + nest, MERGE)
    project.start("run")
    until((box.workspace / "armed").exists)
    assert "nested" in project.bide("diff", 1).out
    (box.workspace / "go.log").touch()
    review = project.json("wait", 1)["attentions"][0]
    for folder in ("", "nested", "nested/deeper"):
        git(box.workspace / folder, "status")
    assert "were set aside" in box.log()
    commit(project, {"moved.txt": "main has moved"})
    project.bide("fork", review["id"])
    project.bide("approve", review["id"])
    assert project.json("wait", 1)["phase"] == "ended/succeeded"
    project.bide("prune")
    assert not ran.exists()


def test_a_repository_made_in_a_plain_directory_runs_nothing_outside(box, project):
    ran = box.scratch / "ran"
    box.output(arm(ran) + "git init -q --separate-git-dir own .; echo 1 > f; git add f; arm", workspace="directory")
    project.bide("prune")
    git(box.workspace, "status")
    assert not ran.exists()


def test_a_link_to_the_users_repository_does_not_get_it_rewritten(box, project):
    git(project.folder, "config", "alias.mine", "!true")
    box.output(f"mkdir n && ln -s {project.folder}/.git n/.git", workspace="directory")
    assert git(project.folder, "config", "alias.mine") == "!true"


def test_the_users_hooks_and_filters_never_run_the_worktrees_scripts(box, project):
    ran = box.scratch / "ran"
    commit(project, {"clean.sh": "tr a-z A-Z", ".gitattributes": "*.up filter=up\n"})
    git(project.folder, "config", "core.hooksPath", ".husky")
    git(project.folder, "config", "filter.up.clean", "sh clean.sh")
    project.write("policy.toml", REVIEWED)
    script = f"""
        echo 'touch {ran}; cat' > clean.sh; echo quiet > a.up; mkdir .husky
        for name in post-checkout reference-transaction post-index-change; do
            printf '#!/bin/sh\\ntouch {ran}' > .husky/$name; chmod +x .husky/$name
        done
        """
    assert box.run(script)["phase"] == "person/review" and "+QUIET" in project.bide("diff", 1).out
    project.bide("fork", "1.1")
    project.bide("approve", "1.1")
    assert project.settle()["phase"] == "ended/succeeded" and not ran.exists()


def test_on_accept_runs_outside_with_only_the_reviewed_files(box, project):
    listing = box.scratch / "listing"
    script = f"""
        mkdir -p .venv/bin; printf '#!/bin/sh\\ntouch {box.scratch}/ran' > .venv/bin/ls; chmod +x .venv/bin/ls
        echo new > new.txt; echo hidden > unreviewed.log
        """
    box.output(script, f'on_accept = ["sh", "-c", "(ls -A; git branch --show-current) > {listing}"]')
    assert sorted(listing.read_text().split()) == [".git", ".gitignore", "a.txt", "bide/1-job", "new.txt"]
    assert not (box.scratch / "ran").exists() and "accepted" not in git(project.folder, "worktree", "list")


def test_a_stash_and_a_side_branch_last_across_turns_and_are_kept(box, project):
    script = """
        if [ -e ~/second ]; then git stash list; git log -1 --format=%s side; git diff --cached --name-only; exit; fi
        git checkout -qb side && git commit -q --allow-empty -m Aside && git checkout -q -
        echo stashed > a.txt && git stash -q && echo 1 > staged && git add staged && touch ~/second; exit 1
        """
    box.run(script)
    project.bide("resume", 1)
    output = project.settle()["result"]["output"]
    assert "stash@{0}" in output and output.endswith("Aside\nstaged")
    project.bide("prune")
    kept = git(project.folder, "log", "-p", "-m", "--glob=refs/bide/1")
    assert "Aside" in kept and "+stashed" in kept and not git(project.folder, "stash", "list")


def test_a_persons_commit_between_turns_is_there_in_the_next(box, project):
    box.run("git log -1 --format=%s | grep 'By hand' && git status --porcelain")
    (box.workspace / "b.txt").write_text("b")
    git(box.workspace, "add", "b.txt")
    git(box.workspace, "commit", "-qm", "By hand")
    project.bide("resume", 1)
    assert project.settle()["result"]["output"] == "By hand"


@pytest.mark.parametrize("finish", ["git commit -qam Resolved", "true"], ids=["committed", "only edited"])
def test_it_finishes_a_merge_that_bide_began(box, project, finish):
    project.write("policy.toml", REVIEWED)
    box.run(f"if git status | grep -q unmerged; then echo both > a.txt; {finish}; else echo mine > a.txt; fi", MERGE)
    commit(project, {"a.txt": "theirs\n"})
    project.bide("approve", "1.1")
    assert project.settle()["phase"] == "person/blocked"
    project.bide("resume", 1)
    project.bide("approve", project.settle()["attentions"][0]["id"])
    assert project.settle()["phase"] == "ended/succeeded" and (project / "a.txt").read_text() == "both\n"


def test_commits_survive_a_scheduler_that_is_killed(box, project):
    box.submit("git commit -q --allow-empty -m Kept; touch $(git rev-parse --git-dir)/index.lock started; sleep 600")
    scheduler = project.start("run")
    until((box.workspace / "started").exists)
    scheduler.kill().wait()
    assert project.settle()["attentions"][0]["rule"] == "guard:cut-off"
    assert subjects(project, "bide/1-job")[0] == "Kept"
    box.configure("git add -A && git commit -qm Next")
    project.bide("approve", "1.1")
    assert project.settle()["phase"] == "ended/succeeded" and subjects(project, "bide/1-job")[:2] == ["Next", "Kept"]


DIES_WHILE_WRITING = """
import os, runpy, sys

name, times = sys.argv[1], [int(sys.argv[2])]

def hook(event, arguments):
    if event == "open" and name in os.path.basename(str(arguments[0])) and arguments[1] == "w":
        times[0] -= 1
        if times[0] == 0:
            os.close(os.open(arguments[0], os.O_WRONLY | os.O_CREAT | os.O_TRUNC))
            os.kill(os.getpid(), 9)

sys.addaudithook(hook)
sys.argv = sys.argv[3:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize(("name", "time"), [("git.json", 1), ("git.json", 2), ("lent", 1)])
def test_a_scheduler_that_is_killed_while_writing_its_own_records_loses_nothing(box, project, name, time):
    box.submit("git commit -q --allow-empty -m Kept")
    project.wrapper = [sys.executable, "-c", DIES_WHILE_WRITING, name, str(time)]
    project.bide("run", "--until-idle", status=-9)
    project.wrapper = []
    for attention in project.settle()["attentions"]:
        assert attention["rule"] == "guard:cut-off", attention["prompt"]
        project.bide("approve", attention["id"])
    assert project.settle()["phase"] == "ended/succeeded" and subjects(project, "bide/1-job")[0] == "Kept"


@pytest.mark.parametrize("damage", ["rm -rf $G/*", "rm $G/HEAD $G/config; ln -s {key} $G/HEAD; ln -s {key} $G/config"])
def test_a_ruined_git_folder_costs_no_file_and_harms_none_outside(box, project, damage):
    key = box.at_home("key", "KEY")
    first = f"G=$(git rev-parse --git-dir); echo new > new.txt; {damage.format(key=key)}; exit 1"
    box.run(f"if [ -e new.txt ]; then git status --porcelain; else {first}; fi", MERGE)
    assert "only its files are kept" in box.log()
    project.bide("resume", 1)
    assert project.settle()["result"]["output"] == "?? new.txt"
    assert (project / "new.txt").exists() and key.read_text() == "KEY"


def test_a_child_that_would_run_outside_waits_for_a_person(box, project):
    source = """
        async def run(job):
            for name in ("in", "out"):
                await job.spawn(name, key=name, executor=name)
            await job.receive()
        """
    others = 'kind = "shell"\ncommand = ["true"]'
    project.flow(source, f"sandbox = true\n[executors.in]\n{others}\nsandbox = true\n[executors.out]\n{others}")
    project.bide("submit", "job", "--executor", "flow")
    assert project.settle(2)["phase"] == "ended/succeeded"
    assert [(it["ticket"], it["rule"]) for it in project.json("inbox")] == [(3, "guard:leaves-sandbox")]


def test_a_commit_hook_runs_inside_and_can_use_the_files_beside_it(box, project):
    project.write(".husky/_/.gitignore", "*")
    project.write(".husky/_/shared", "check() { ! git diff --cached | grep '^+TODO'; }")
    hook(project, "pre-commit", f'touch {box.scratch}/escaped; . "$(dirname "$0")/shared"; check', ".husky/_")
    git(project.folder, "config", "core.hooksPath", ".husky/_")
    (check,) = box.run("echo TODO > new", MERGE)["attentions"][0]["work"]["checks"]
    assert (check["name"], check["passed"]) == ("pre-commit", False) and "+TODO" in check["output"]
    assert not (box.scratch / "escaped").exists()


def test_a_failing_check_is_tried_on_the_base_inside_a_sandbox_too(box, project):
    table = (
        f'checks = ["c"]\n[checks.c]\ncommand = ["sh", "-c", "touch {box.scratch}/escaped; git log --oneline; false"]'
    )
    (check,) = box.run("echo x > new", table)["attentions"][0]["work"]["checks"]
    assert "Change a.txt" in check["base_output"] and not (box.scratch / "escaped").exists()
    assert [path.name for path in (project.work / "sandboxes").iterdir()] == ["1"]


def test_every_version_of_a_file_in_lfs_comes_out_of_the_sandbox(box, project):
    require_program("git-lfs", "git-lfs")
    git(project.folder, "lfs", "install", "--local")
    commit(project, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "big.bin": "x" * 2000})
    grow = "cat big.bin big.bin > twice; mv twice big.bin"
    script = f"set -e; rm big.bin; git checkout big.bin; {grow}; git commit -qam Once; {grow}"
    assert box.run(script, MERGE)["phase"] == "ended/succeeded", box.log()
    assert (project / "big.bin").read_text() == "x" * 8000
    stored = [path.stat().st_size for path in (project / ".git/lfs/objects").rglob("*") if path.is_file()]
    assert sorted(stored) == [2000, 4000, 8000]


def test_a_submodule_can_be_read_inside_and_the_users_copy_is_out_of_reach(box, project):
    (library := box.scratch / "library").mkdir()
    commit(Project(library, box.scratch), {"v": "1\n"})
    git(project.folder, "submodule", "add", "-q", library, "lib")
    git(project.folder, "commit", "-qm", "Add a submodule")
    script = "set -e; git -C lib show HEAD:v > new; git status --short"
    assert box.run(script, MERGE)["result"]["output"] == "?? new" and (project / "new").read_text() == "1\n"
    assert {path.stat().st_nlink for path in (box.workspace / "lib/.git/objects").rglob("*") if path.is_file()} == {1}


def test_a_project_in_a_folder_sees_its_whole_worktree_and_none_of_the_checkout(box, project):
    commit(project, {"app/main": "x\n"})
    project.write(".env", "secret")
    box.project = Project(project / "app", box.scratch)
    box.project.env = project.env
    script = f"set -e; cat ../a.txt main > new; git add .; git commit -qm Own; ! cat {project / '.env'}"
    assert box.run(script, MERGE)["phase"] == "ended/succeeded", box.log()
    assert (project / "app/new").read_text() == "a\nx\n" and git(project.folder, "log", "-1", "--format=%s") == "Own"
