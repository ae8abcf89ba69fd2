"""A project that is a git repository."""

import subprocess

from bide import Ready
from support.embedded import script


def git(folder, *arguments):
    settings = ["user.name=Test", "user.email=test@example.invalid", "safe.directory=*"]
    command = ["git", *(word for setting in settings for word in ("-c", setting)), *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit(project, files):
    for name, text in files.items():
        project.write(name, text)
    if not (project / ".git").exists():
        git(project.folder, "init", "-q", "-b", "main")
    git(project.folder, "add", *files)
    git(project.folder, "commit", "-qm", "Change " + ", ".join(files))


def writes(files, report=None):
    """A step that writes those files in the workspace."""

    async def step(turn):
        for name, text in files.items():
            (turn.workspace / name).write_text(text)
        return report or Ready(summary="Written.")

    return step


def in_a_worktree(*steps, **settings):
    return script(*steps, **{"workspace": "worktree", "on_accept": "merge"} | settings)
