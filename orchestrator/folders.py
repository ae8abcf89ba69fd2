"""Where bide keeps a project's data and its workspaces. In a git repository, neither is in the checkout."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from orchestrator.files import replace_text
from orchestrator.git_folders import common_folder_of, git_folder_of, top_of
from schemas.errors import BideError

DATA = ".bide"
"""The name of the data folder of a project that is in no repository."""
_OWNER = "bide-project.json"


@dataclass(frozen=True)
class Folders:
    project: Path
    """The user's folder, which has `bide.toml`."""
    data: Path
    """It has the database, and bide's other small records."""
    work: Path
    """It has the workspaces, the sandboxes, the attachments and the templates. It is made on first use."""

    def make_work_folder(self) -> None:
        if (self.work / _OWNER).exists():
            return
        try:
            self.work.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.sign_work_folder()
        except OSError as error:
            advice = "Correct that, or set `workspaces` in bide.toml to another folder."
            raise BideError("workspace_error", f"{self.work} cannot be made: {error.strerror}. {advice}") from None

    def sign_work_folder(self) -> None:
        """Record in the work folder whose it is, so that a command that is run in a workspace finds the project."""
        replace_text(self.work / _OWNER, json.dumps({"project": str(self.project), "data": str(self.data)}))


def owner_of(work: Path) -> Folders | None:
    """Return the folders of the project that last used this work folder, or None if it is not one."""
    try:
        owner = json.loads((work / _OWNER).read_text())
        return Folders(Path(owner["project"]), Path(owner["data"]), work)
    except (OSError, ValueError, LookupError, TypeError):
        return None


def usual_place_for_work() -> Path:
    """Return the folder that has the work folder of every project that sets no `workspaces`."""
    state = os.environ.get("XDG_STATE_HOME", "")
    return Path(os.path.realpath(state if os.path.isabs(state) else os.path.expanduser("~/.local/state")), "bide")


def data_folder_in_git(project: Path) -> Path | None:
    """Return the project's place in its repository's common git folder, or None if it is in no repository.

    The name has no absolute path in it, so the data goes along when the repository is moved or copied.
    """
    top = top_of(project)
    own, common = git_folder_of(top), common_folder_of(top)
    if not os.path.exists(common / "HEAD"):
        return None
    checkout = "" if own == common else f"@{own.name}"
    subfolder = "" if project == top else f"+{quote(os.fsencode(project.relative_to(top)), safe='')}"
    return common / f"bide{checkout}{subfolder}"


def data_folder_of(project: Path) -> Path:
    """A folder inside a checkout belongs to the repository only once some of its files are tracked there."""
    in_git = data_folder_in_git(project)
    if in_git is None and os.path.isfile(project / ".git"):
        raise BideError(
            "store_error",
            f"The repository that {project / '.git'} names is gone, and the project's tickets are kept in it. "
            f"If it was moved, run `git worktree repair {project}` there.",
        )
    if in_git and (in_git.exists() or project == top_of(project) or has_tracked_files(project)):
        return in_git
    return project / DATA


def has_tracked_files(folder: Path) -> bool:
    return bool(subprocess.run(["git", "ls-files"], cwd=folder, capture_output=True, check=False).stdout)
