"""macOS cannot be run here, so these read the profile that would be given to it."""

import subprocess
from pathlib import Path

import pytest

from orchestrator.folders import Folders
from orchestrator.lifecycle.state import WorktreeState
from orchestrator.sandbox.backends import seatbelt
from orchestrator.sandbox.backends.bubblewrap import Bubblewrap
from orchestrator.sandbox.backends.seatbelt import profile
from orchestrator.sandbox.confinement import Confinement, LentGit
from orchestrator.sandbox.repository import OwnRepository
from orchestrator.workspace.location import Location
from orchestrator.workspace.worktree import Worktree
from support.agents import require_bubblewrap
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
    text = profile(confinement, [4321], servers=[4321, 5432]).replace(str(root), "")
    return (
        text.replace(seatbelt._READ, "READ")
        .replace(" file-map-executable", "")
        .replace("file-write* file-write-unlink", "WRITE")
        .splitlines()
    )


def test_it_denies_by_default_and_writes_only_what_is_listed_by_its_real_path(rules):
    assert rules[:2] == ["(version 1)", "(deny default)"]
    assert [rule for rule in rules if rule.startswith("(allow READ WRITE (")] == [
        r'(allow READ WRITE (subpath "/home/my \"app\"/.bide/workspaces/1"))',
        '(allow READ WRITE (subpath "/own/git"))',
        '(allow READ WRITE (subpath "/own/tmp"))',
    ]
    assert '(allow READ (subpath "/home/.tool/bin"))' in rules and "(allow file-read-metadata)" not in rules
    assert not any('"/home"' in rule or "missing" in rule for rule in rules)
    assert "".join(rules).count("(") == "".join(rules).count(")")


@pytest.mark.parametrize(
    ("allowed", "denied"),
    [
        ('(allow READ (subpath "/system"))', '(deny READ WRITE (subpath "/system/project"))'),
        ('(allow READ WRITE (subpath "/own/git"))', '(deny WRITE (subpath "/own/git/config"))'),
        ('(allow READ WRITE (subpath "/own/git"))', '(deny WRITE (subpath "/own/git/hooks"))'),
    ],
)
def test_an_exception_names_the_same_operations_as_its_rule_and_comes_after_it(rules, allowed, denied):
    assert rules.index(allowed) < rules.index(denied)


def test_it_reaches_its_own_servers_and_the_proxy_but_not_this_machines_others(rules):
    assert [rule for rule in rules if "network-outbound" in rule and "subpath" not in rule] == [
        '(allow network-outbound (remote ip "localhost:*"))',
        '(deny network-outbound (remote ip "localhost:5432"))',
        '(allow network-outbound (remote unix-socket (literal "/mcp")))',
    ]


@pytest.mark.parametrize("options", ["-d", "-d -t name", ""])
def test_mktemp_uses_a_short_folder_of_the_sandboxs_own(tmp_path, options):
    system = seatbelt.Seatbelt()
    folder = system.temporary_folder(tmp_path)
    variables = system.variables(Confinement(tmp_path, folder, [], []), {})
    made = subprocess.run(f"mktemp {options}", shell=True, env=variables, capture_output=True, text=True, check=True)
    assert Path(made.stdout.strip()).parent == folder and len(str(folder)) < 40
    system.clear_up(tmp_path)
    assert not folder.exists()


async def test_without_mounts_the_worktrees_git_file_is_swapped_and_put_back(box, project):
    """The commits are still packed in bubblewrap here."""
    require_bubblewrap()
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

    await OwnRepository(worktree(), system).lend({})
    git(box.workspace, "commit", "-q", "--allow-empty", "-m", "Inside")
    assert await worktree().git.commit_of("HEAD") == head
    assert await OwnRepository(worktree(), system).take_back() is None
    assert (box.workspace / ".git").read_text() == before
    assert git(project.folder, "log", "-1", "--format=%s", "bide/1") == "Inside"
