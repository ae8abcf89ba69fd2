"""Submodules, other repositories inside a worktree, Git LFS, and files that git ignores."""

from pathlib import Path

import pytest

from support.agents import require_program
from support.embedded import settle
from support.project import Project
from support.repository import accept, commit, failures, git, in_a_worktree, runs, writes


def repository_at(folder, files):
    folder.mkdir()
    commit(made := Project(folder, folder.parent), files)
    return made


@pytest.fixture(params=["true", "false"])
def library(request, project, tmp_path):
    """The project's submodule `lib`, which has a submodule of its own."""
    inner, library = repository_at(tmp_path / "inner", {"deep": "1\n"}), repository_at(tmp_path / "lib", {"v": "1\n"})
    for outer, added in ((library, inner), (project, library)):
        git(outer.folder, "submodule", "add", "-q", added.folder, added.folder.name)
        git(outer.folder, "commit", "-qm", "Add a submodule")
    git(project.folder, "submodule", "update", "-q", "--init", "--recursive")
    git(project.folder, "config", "submodule.recurse", request.param)
    project.write("bide.toml", "")
    return library


def move_on(project, library):
    commit(library, {"v": "2\n"})
    git(project / "lib", "fetch", "-q")
    return git(library.folder, "rev-parse", "HEAD")


async def test_submodules_are_checked_out_and_pruned_with_the_worktree(project, open_app, library):
    app = await open_app(w=in_a_worktree(runs("cat lib/v lib/inner/deep > new")))
    await app.submit("job")
    await accept(app)
    assert (project / "new").read_text() == "1\n1\n"
    assert [pruned["removed"] for pruned in project.json("prune")] == [True]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("echo x > lib/fix", "The submodule lib has changes that are not committed: fix"),
        ("echo x > lib/inner/deep", "The submodule lib/inner has changes that are not committed: deep"),
        ("cd lib; echo x > v; git commit -qam Fix", "which exists only in this workspace"),
    ],
)
async def test_work_in_a_submodule_goes_back_saying_why_and_is_not_pruned(project, open_app, library, line, said):
    app = await open_app(w=(worker := in_a_worktree(runs(line), writes({}))))
    await app.submit("job")
    assert said in failures(await settle(app))["can-be-merged"] and said in worker.seen[1][0]["reason"]
    await app.stop(1)
    assert "work in a submodule" in project.bide("prune").out


async def test_moving_a_submodule_to_a_commit_that_it_has_lands(project, open_app, library):
    newer = move_on(project, library)
    git(project.folder, "config", "diff.ignoreSubmodules", "all")
    app = await open_app(w=in_a_worktree(runs(f"git -C lib checkout -q {newer}")))
    await app.submit("job")
    assert (await settle(app)).attentions[0].work.changes.paths == ("lib",)
    await accept(app)
    assert git(project.folder, "rev-parse", "main:lib") == newer


async def test_a_submodule_that_the_user_has_moved_meanwhile_is_not_moved_back(project, open_app, library):
    app = await open_app(w=in_a_worktree(writes({"a.txt": "theirs\n"}), writes({"a.txt": "both\n"})))
    await app.submit("job")
    await settle(app)
    git(project / "lib", "checkout", "-q", newer := move_on(project, library))
    git(project.folder, "add", "lib")
    commit(project, {"a.txt": "ours\n"})
    ticket = await accept(app)
    assert (
        ticket.attentions[0].work.changes.paths == ("a.txt",) and Path(ticket.workspace, "lib/v").read_text() == "2\n"
    )
    await accept(app)
    assert git(project.folder, "rev-parse", "main:lib") == newer


async def test_a_submodule_that_the_user_has_not_checked_out_is_named(project, open_app, library):
    git(project.folder, "submodule", "deinit", "-q", "-f", "lib")
    app = await open_app(w=in_a_worktree(writes({"lib/fix": "x"})))
    await app.submit("job")
    assert "lib is a submodule that is not checked out" in failures(await settle(app))["can-be-merged"]
    assert "git submodule update" in project.bide("log", 1).out


@pytest.mark.parametrize(
    "then", ["", "git add .; git commit -qm One", "git add .; git commit -qm One; cd ..; git add ."]
)
async def test_a_nested_repository_lands_as_its_files(project, open_app, then):
    line = f"git init -q 'my site'; git init -q 'my site/theme'; cd 'my site/theme'; echo 1 > css; {then}"
    app = await open_app(w=in_a_worktree(runs(line), runs("echo 2 > 'my site/page'")))
    await app.submit("job")
    await settle(app)
    await app.reject("1.1", note="Add a page.")
    await accept(app)
    assert git(project.folder, "diff", "--name-only", "main~1", "main").split("\n") == [
        "my site/page",
        "my site/theme/css",
    ]
    assert (project / "my site/theme/css").read_text() == "1\n"


async def test_an_unfinished_rebase_goes_back(open_app):
    line = "echo 1 > new; git add .; git commit -qm One; git -c 'sequence.editor=echo break >' rebase -qi HEAD~1"
    app = await open_app(w=(worker := in_a_worktree(runs(line), runs("git rebase --abort"))))
    await app.submit("job")
    assert (await settle(app)).attentions[0].work.changes.paths == ("new",)
    assert "`git rebase` is unfinished" in worker.seen[1][0]["reason"]


async def test_the_card_names_what_was_written_but_is_ignored(project, open_app):
    project.write("bide.toml", "")
    project.write("copied.secret", "x")
    app = await open_app(w=in_a_worktree(writes({"new.secret": "x"}), copy=["copied.secret"]))
    await app.submit("job")
    assert (await settle(app)).attentions[0].work.changes.ignored == ("new.secret",)
    assert "stay in the workspace: new.secret" in project.bide("show", 1).out


@pytest.mark.suite("sandbox")
async def test_a_file_in_lfs_is_there_to_read_and_lands_as_a_pointer(project, open_app):
    require_program("git-lfs", "git-lfs")
    git(project.folder, "lfs", "install", "--local")
    commit(project, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "big.bin": "x" * 5000})
    app = await open_app(w=in_a_worktree(runs("cat big.bin big.bin > twice; mv twice big.bin")))
    await app.submit("job")
    assert (await settle(app)).attentions[0].work.changes.paths == ("big.bin",)
    commit(project, {"b.txt": "later\n"})
    await accept(app)
    assert (project / "big.bin").read_text() == "x" * 10_000 and "size 10000" in git(
        project.folder, "show", "main:big.bin"
    )


@pytest.mark.parametrize("hiding", ["update-index --assume-unchanged a.txt", "update-index --skip-worktree a.txt"])
async def test_a_file_that_git_was_told_to_overlook_lands(project, open_app, hiding):
    app = await open_app(w=in_a_worktree(runs(f"git {hiding}; echo more >> a.txt")))
    await app.submit("job")
    await accept(app)
    assert (project / "a.txt").read_text() == "a\nmore\n"


async def test_work_outside_a_sparse_checkout_lands_and_deletes_nothing(project, open_app):
    commit(project, {"in/file": "", "out/changed": "old\n", "out/untouched": ""})
    git(project.folder, "sparse-checkout", "set", "in")
    app = await open_app(w=in_a_worktree(writes({"out/changed": "new\n", "out/new": "", "in/file": "x"})))
    await app.submit("job")
    assert (await settle(app)).attentions[0].work.changes.paths == ("in/file", "out/changed", "out/new")
    commit(project, {"b.txt": "later\n"})
    await accept(app)
    assert git(project.folder, "ls-tree", "--name-only", "main:out").split() == ["changed", "new", "untouched"]
