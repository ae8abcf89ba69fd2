"""Makes the demo's project: a small git repository, with a script in place of a coding agent."""

import os
import sys
import tomllib
from pathlib import Path

import tomlkit

from orchestrator.setup.project import TEMPLATES, write_new
from orchestrator.workspace.git.commands import Git
from schemas.errors import BideError

_GIT_SETTINGS = {
    "user.name": "bide demo",
    "user.email": "demo@example.invalid",
    "commit.gpgSign": "false",
    "core.hooksPath": os.devnull,
    "core.excludesFile": os.devnull,
}
"""With these, the demo works whatever the user's own settings are, and even if git does not know their name."""


async def write_demo(folder: Path) -> Path:
    if folder.is_dir() and any(folder.iterdir()):
        raise BideError("invalid_input", f"{folder} is not empty. Name a new folder, or none.")
    names = ("bide.toml", "policy.toml", "scripted_agent.py", "shop.toml")
    files = {name: (TEMPLATES / "demo" / name).read_text("utf-8") for name in names}
    files |= tomllib.loads(files.pop("shop.toml"))
    files["bide.toml"] = files["bide.toml"].replace("PYTHON", tomlkit.string(sys.executable).as_string())
    write_new(folder, files)
    git = Git(folder.resolve())
    await git("init", "--quiet", "--initial-branch=main")
    for name, value in _GIT_SETTINGS.items():
        await git("config", name, value)
    await git("add", "--", *files)
    await git("commit", "--quiet", "--message", "Start the shop")
    return git.folder
