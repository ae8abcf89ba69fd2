"""macOS cannot be run here, so these read the profile that would be given to it."""

import pytest

from orchestrator.folders import Folders
from orchestrator.lifecycle.state import WorktreeState
from orchestrator.runner.sandbox.bubblewrap import Bubblewrap
from orchestrator.runner.sandbox.confinement import Confinement, LentGit
from orchestrator.runner.sandbox.repository import OwnRepository
from orchestrator.runner.sandbox.seatbelt import profile
from orchestrator.workspace.location import Location
from orchestrator.workspace.worktree import Worktree
from support.repository import git


@pytest.fixture
def places(tmp_path):
    names = ("home/.tool/bin", 'home/my "app"/.bide/workspaces/1', "own/tmp", "own/git", "system/project/.bide")
    for name in names:
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "link").symlink_to("own")
    (tmp_path / "mcp").touch()
    return tmp_path.resolve(), *(tmp_path.resolve() / name for name in names[:2])


@pytest.fixture
def rules(places):
    root, tool, workspace = places
    confinement = Confinement(
        workspace,
        root / "link/tmp",
        writable=[workspace, root / "own/git"],
        readable=[root / "system", tool, root / "missing"],
        hidden=[root / "home", root / "system/project"],
        sockets=[root / "mcp"],
        git=LentGit(workspace / ".git", root / "own/git"),
    )
    return profile(confinement, [4321]).replace(str(root), "").splitlines()


def test_it_denies_by_default_and_writes_only_what_is_listed_by_its_real_path(rules):
    assert rules[:2] == ["(version 1)", "(deny default)"]
    assert [rule for rule in rules if rule.startswith("(allow file-read* file-write* (")] == [
        r'(allow file-read* file-write* (subpath "/home/my \"app\"/.bide/workspaces/1"))',
        '(allow file-read* file-write* (subpath "/own/git"))',
        '(allow file-read* file-write* (subpath "/own/tmp"))',
    ]
    assert '(allow file-read* (subpath "/home/.tool/bin"))' in rules
    assert not any('"/home"' in rule or "missing" in rule for rule in rules)
    assert "".join(rules).count("(") == "".join(rules).count(")")


@pytest.mark.parametrize(
    ("allowed", "denied"),
    [
        ('(allow file-read* (subpath "/system"))', '(deny file-read-data file-write* (subpath "/system/project"))'),
        ('(allow file-read* file-write* (subpath "/own/git"))', '(deny file-write* (subpath "/own/git/config"))'),
        ('(allow file-read* file-write* (subpath "/own/git"))', '(deny file-write* (subpath "/own/git/hooks"))'),
    ],
)
def test_an_exception_comes_after_its_rule_since_the_last_wins(rules, allowed, denied):
    assert rules.index(allowed) < rules.index(denied)


def test_the_only_ways_out_are_the_proxy_and_bides_own_socket(rules):
    assert [rule for rule in rules if "network-outbound" in rule and "subpath" not in rule] == [
        '(allow network-outbound (remote ip "localhost:4321"))',
        '(allow network-outbound (remote unix-socket (literal "/mcp")))',
    ]


async def test_without_mounts_the_worktrees_git_file_is_swapped_and_put_back(box, project):
    """The commits are still packed in bubblewrap here."""
    git(project.folder, "worktree", "add", "-qb", "bide/1", str(box.workspace))
    head, before = git(project.folder, "rev-parse", "HEAD"), (box.workspace / ".git").read_text()
    state = WorktreeState(branch="bide/1", into="main", base=head, snapshot=head)

    def worktree():
        return Worktree(
            Location(Folders(project.folder, project.data, project.work), "worktree", "1"), state, "job", sandboxed=True
        )

    system = Bubblewrap()
    system.can_mount = False
    (project.work / "sandboxes/1/tmp").mkdir(parents=True)

    await OwnRepository(worktree(), system).lend()
    git(box.workspace, "commit", "-q", "--allow-empty", "-m", "Inside")
    assert await worktree().git.commit_of("HEAD") == head
    assert await OwnRepository(worktree(), system).take_back() is None
    assert (box.workspace / ".git").read_text() == before
    assert git(project.folder, "log", "-1", "--format=%s", "bide/1") == "Inside"
