"""The file in a repository's git folder that names the projects which work in it, one on each line.

With it, a command that is run inside the repository can find its project.
"""

from contextlib import suppress
from pathlib import Path

from orchestrator.files import replace_text
from orchestrator.git_folders import common_folder_of, top_of


def _file_of(folder: Path) -> Path:
    return common_folder_of(top_of(folder)) / "bide-projects"


def projects_that_have_used(folder: Path) -> list[Path]:
    file = _file_of(folder)
    return [Path(line) for line in file.read_text("utf-8").splitlines()] if file.is_file() else []


def point_to_the_project(folder: Path, project: Path) -> None:
    # A repository that is missing or read-only is for `doctor` and its tickets to report.
    with suppress(OSError):
        known = projects_that_have_used(folder)
        if project not in known:
            replace_text(_file_of(folder), "".join(f"{path}\n" for path in [*known, project] if path.is_dir()))
