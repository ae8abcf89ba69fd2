"""Templates: what `prepare` made on one of the user's own commits, kept so that sandboxed tickets can start from it.

A template is a few folders, called its layers: the installed dependencies, and the caches in the home folder. It is
never changed once it has been stored. When the base moves a newer one is stored beside it, in the same series.
"""

import hashlib
import json
import os
import re
import secrets
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal

from executors.protocol import Executor
from orchestrator.files import remove_folder, replace_text, size_of, stamp_of
from orchestrator.folders import Folders
from orchestrator.workspace.copying import matches
from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.location import Location
from schemas.values import Value

RESERVED = "reserved"
"""This file is among a workspace's layers until it has been given them."""
_LARGE = 1_000_000
_SHARED_BY_PROGRAMS = (".cache", ".config", ".local", ".local/share", ".local/state", "Library", "Library/Caches")
"""These folders of a home are not taken whole, because an agent keeps its own files in them too."""
_SOURCE_FILES = (
    *(".py", ".pyi", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".vue", ".svelte", ".go", ".rs", ".java", ".kt"),
    *(".c", ".h", ".cc", ".cpp", ".hpp", ".rb", ".css", ".scss", ".html", ".md", ".mdx", ".rst", ".png", ".svg"),
)
_LISTS_OF_DEPENDENCIES = ("setup.py", "conanfile.py", ".pnpmfile.cjs")
_SECONDS_TO_START_FROM_ONE = 60
_SECONDS_TO_KEEP_THE_NEWEST = 7 * 24 * 3600


class Layer(Value):
    number: int
    """The name of its folder in the template."""
    inside: Literal["workspace", "home"]
    path: str
    is_overlaid: bool
    """Whether a ticket sees it through an overlay, and not as a copy. In a template, whether that is worth doing."""

    def place_in(self, location: Location) -> Path:
        return (location.root if self.inside == "workspace" else location.home_folder) / self.path


class Template(Value):
    folder: str
    """Its path from the work folder."""
    commit: str | None
    copied: str
    """It differs once a file that `copy` names has changed."""
    built_in: str
    home: str
    """What was installed names these two paths, so a sandbox that starts from the template has them too."""
    layers: tuple[Layer, ...]


class Series:
    """The templates of one repository and one set of settings."""

    def __init__(self, location: Location, executor: Executor) -> None:
        settings = executor.model_dump(mode="json", include={"workspace", "prepare", "copies", "env", "sandbox"})
        key = json.dumps([location.repo_path, settings], sort_keys=True)
        name = hashlib.sha256(key.encode()).hexdigest()[:12]
        self._executor, self._work = executor, location.folders.work
        self.folder = self._work / "templates" / name
        self.location = Location(location.folders, location.kind, f"template-{name}", location.repo_path)
        """The workspace in which each is built."""

    def newest_first(self) -> list[Template]:
        files = sorted(self.folder.glob("[0-9]*/template.json"), reverse=True)
        return [Template.model_validate_json(file.read_bytes()) for file in files]

    def copied(self) -> str:
        source = self.location.source
        names = [name for pattern in self._executor.copies for name in matches(source, pattern)]
        return hashlib.sha256(repr([(name, stamp_of(source / name)) for name in names]).encode()).hexdigest()[:12]

    async def suits(self, template: Template, commit: str | None) -> bool:
        """Say whether `prepare` would install the same on that commit, as it does if only source files differ.

        A wrong yes costs only downloads, because every ticket runs `prepare` again.
        """
        if template.commit is None or commit is None or template.commit == commit:
            return template.commit == commit
        listed = await Git(self.location.checkout).maybe(
            "diff-tree", "-r", "-z", "--name-only", "--no-renames", template.commit, commit
        )
        command = " ".join(self._executor.prepare or ())
        return listed is not None and all(
            name.endswith(_SOURCE_FILES) and name not in _LISTS_OF_DEPENDENCIES and name not in command
            for name in map(os.path.basename, filter(None, listed.split("\0")))
        )

    def mark_as_used(self, template: Template) -> None:
        os.utime(self._work / template.folder)

    def store(self, commit: str | None, copied: str, dependencies: Sequence[str], links: Collection[str]) -> Template:
        """Make a template of the workspace that has just been prepared. `links` are bide's own, in its home folder."""
        location, draft = self.location, self.folder / "draft"
        remove_folder(draft)
        draft.mkdir(parents=True)
        if any(_has_the_projects_own_files(location.root / path) for path in dependencies):
            dependencies = ()
        found: list[tuple[Literal["workspace", "home"], str]] = [("workspace", path) for path in dependencies]
        found += [("home", path) for path in _made_in(location.home_folder, "", links)]
        layers = []
        for number, (inside, path) in enumerate(found):
            layer, stored = Layer(number=number, inside=inside, path=path, is_overlaid=False), draft / str(number)
            layer.place_in(location).rename(stored)
            is_large = not stored.is_symlink() and size_of(stored) >= _LARGE
            layers.append(layer.model_copy(update={"is_overlaid": is_large}))
        folder = self.folder / f"{time.time_ns()}"
        template = Template(
            folder=str(folder.relative_to(self._work)),
            commit=commit,
            copied=copied,
            built_in=str(location.root),
            home=str(location.home_folder),
            layers=tuple(layers),
        )
        replace_text(draft / "template.json", template.model_dump_json())
        draft.rename(folder)
        return template


def _has_the_projects_own_files(dependencies: Path) -> bool:
    """pnpm makes hard links to a `file:` package. From a template they would be the base's files, not the ticket's."""
    return any(not re.search(r"\.(tgz|tar\.gz)($|_)", it.name) for it in dependencies.glob(".pnpm/*file+*"))


def _made_in(home: Path, above: str, links: Collection[str]) -> Iterator[str]:
    for name in sorted(os.listdir(home / above)):
        path = os.path.join(above, name)
        is_a_folder = (home / path).is_dir() and not (home / path).is_symlink()
        if is_a_folder and (path in _SHARED_BY_PROGRAMS or any(link.startswith(f"{path}/") for link in links)):
            yield from _made_in(home, path, links)
        elif path not in links and (is_a_folder or (home / path).is_file()):
            yield path


def has_dependencies(folder: Path) -> bool:
    return folder.name == "node_modules" or (folder / "pyvenv.cfg").is_file()


async def dependency_folders(location: Location, git: Git) -> list[str]:
    """Return the virtual environments and `node_modules` that git ignores, by their paths from the top.

    What a build leaves is not among them. It could look newer than a ticket's own code, and be tested in its place.
    """
    found: list[str] = []
    for name in await git.names("ls-files", "--others", "--ignored", "--exclude-standard", "--directory"):
        if name.endswith("/") and has_dependencies(location.root / name) and not name.startswith(tuple(found)):
            found.append(name)
    return [name.rstrip("/") for name in found]


def template_in_use(location: Location) -> Template | None:
    """Return the template that the workspace started from, with its layers as the workspace has them."""
    file = location.layers_folder / "template.json"
    return Template.model_validate_json(file.read_bytes()) if file.exists() else None


def remove_unused(folders: Folders) -> None:
    """Remove the templates that no workspace has a layer of. The newest of a series stays for a week."""
    in_use = set()
    for name in os.listdir(folders.work / "layers") if (folders.work / "layers").is_dir() else ():
        template = template_in_use(Location(folders, "directory", name))
        is_reserved = (folders.work / "layers" / name / RESERVED).exists()
        if template and (is_reserved or any(layer.is_overlaid for layer in template.layers)):
            in_use.add(folders.work / template.folder)
    for series in (folders.work / "templates").glob("*/"):
        for position, folder in enumerate(sorted(series.glob("[0-9]*"), reverse=True)):
            kept_for = _SECONDS_TO_START_FROM_ONE if position else _SECONDS_TO_KEEP_THE_NEWEST
            if folder not in in_use and time.time() - folder.stat().st_mtime > kept_for:
                folder.rename(series / f"removing-{secrets.token_hex(4)}")
        for folder in series.glob("removing-*"):
            remove_folder(folder)
