"""A project that is a git repository."""

import subprocess

from bide import Ready
from support.embedded import script, settle


def git(folder, *arguments):
    settings = ["user.name=Test", "user.email=test@example.invalid", "safe.directory=*", "protocol.file.allow=always"]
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
            (turn.workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (turn.workspace / name).write_text(text)
        return report or Ready(summary="Written.")

    return step


def in_a_worktree(*steps, **settings):
    return script(*steps, **{"workspace": "worktree", "on_accept": "merge"} | settings)


def runs(line, report=None):
    """A step that runs that line of shell in the workspace, as somebody whom git knows."""

    async def step(turn):
        who = {f"GIT_{role}_{part}": "agent" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
        process = await turn.start_process(["sh", "-ec", line], env=who)
        assert await process.wait() == 0, process.tail()
        return report or Ready(summary="Done.")

    return step


async def accept(app, ticket=1):
    """Approve the ticket's review once it has one, and show the ticket when nothing is left to run."""
    await app.approve((await settle(app, ticket)).attentions[0].id)
    return await settle(app, ticket)


def hook(project, name, script, folder=".git/hooks"):
    project.write(f"{folder}/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


def failures(ticket):
    """The output of each check that fails on the ticket's review."""
    return {check.name: check.output for check in ticket.attentions[0].work.checks if not check.passed}
