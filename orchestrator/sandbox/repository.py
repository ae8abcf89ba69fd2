"""Lets a confined process use git, without giving it the project's repository.

Inside, the worktree's `.git` leads to a git folder of the ticket's own, which borrows the project's objects and
has a copy of its refs. Whatever is done there stays there. Afterwards bide takes the new commits, as a pack that
is made inside a sandbox and checked outside, and moves the ticket's own branch and no other.
"""

import asyncio
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import anyio

from orchestrator.files import replace_text
from orchestrator.git_folders import common_folder_of, git_folder_of
from orchestrator.sandbox import gitconfig, toolchains
from orchestrator.sandbox.confinement import Confinement, SandboxError, System
from orchestrator.sandbox.untrusted import UntrustedFolder
from orchestrator.workspace.git import encrypted
from orchestrator.workspace.git.commands import GuardedGit, Setting
from orchestrator.workspace.git.submodules import without_login
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError

_SECONDS_TO_PACK = 300
_MOST_SIDE_COMMITS = 100
_LONGEST_LINE = 1 << 24
_OF_A_MERGE = ("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE")
_UNFINISHED = ("rebase-merge", "rebase-apply", "sequencer", "CHERRY_PICK_HEAD", "REVERT_HEAD", *_OF_A_MERGE)
_OWN_SETTINGS = (
    *(("user.name", "bide"), ("user.email", "bide@localhost"), ("core.editor", "true")),
    # The index is copied in from outside, where the same files have another owner.
    *(("core.checkstat", "minimal"), ("gc.auto", "0"), ("maintenance.auto", "false")),
)
"""These come first, so the user's own name replaces bide's."""
_PACK = """\
commits=$(git rev-parse HEAD --all) || exit
[ -e "$GIT_DIR/logs/refs/stash" ] && commits="$commits $(git rev-list --walk-reflogs refs/stash)"
echo $commits
{ printf '%s\\n' $commits "$@"; while read -r known; do echo "^$known"; done; } |
    git pack-objects --quiet --revs --local --stdout
"""
"""Reads the commits that the project has. Prints a line of the commits in use, HEAD first, then a pack of what is new.

Its arguments are more commits to pack.
"""
_COMMITS = re.compile(rb"[0-9a-f]{40,64}(\s[0-9a-f]{40,64})*")


class OwnRepository:
    def __init__(self, worktree: Worktree, system: System) -> None:
        self._worktree, self._system = worktree, system
        self._sandbox_folder = worktree.sandbox_folder
        self.path = self._sandbox_folder / "git"
        self._folder = UntrustedFolder(self.path)
        self._common = common_folder_of(worktree.location.checkout)
        self._pointer = f"gitdir: {self.path}\n"
        self._record = self._sandbox_folder / "git.json"
        """What bide knew when it last lent or took back the worktree. It outlasts a crash."""

    def make(self) -> list[Path]:
        """Make what a sandbox mounts, so that one can start during `lend`. Return the folders that it borrows."""
        self.path.mkdir(parents=True, exist_ok=True)
        pointer = self._sandbox_folder / "git-pointer"
        if _text_of(pointer) != self._pointer:
            pointer.write_text(self._pointer)
        # Git LFS looks for files beside the objects that a repository borrows.
        return [*_object_folders(self._common / "objects"), self._common / "lfs/objects"]

    async def lend(self, replaced: Mapping[str, str]) -> None:
        """Make the ticket's git folder stand where its worktree does. `replaced` has new values for some settings."""
        worktree, git, common = self._worktree, self._worktree.git, self._common
        assert isinstance(git, GuardedGit)
        settings, listed = await asyncio.gather(
            git.users_settings(),
            git("for-each-ref", "--format=%(HEAD)%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"),
        )
        # Each line starts with a star if HEAD is on that branch, and otherwise with a space.
        rows = listed.splitlines()
        refs = "\n".join(row[1:] for row in rows)
        head = next((row[1:].partition(" ")[0] for row in rows if row[0] == "*"), None) or await git(
            "rev-parse", "HEAD"
        )
        real = git_folder_of(worktree.path)
        self._copy_settings([(key, replaced.get(key, value)) for key, value in settings], common)
        self._folder.write("packed-refs", f"{refs}\n".encode() if refs else b"")
        position = [head, _text_of(real / "MERGE_HEAD")]
        if position != self._recorded().get("position"):
            self._start_from(real, head)
            await self._hide_encrypted_files(real)
        for name in self._loose_files():
            if name.endswith(".lock"):  # It was left by a git that was killed.
                self._folder.remove(name)
        borrowed = _object_folders(common / "objects")
        known = [head, *(line.partition(" ")[0] for line in refs.splitlines())]
        record = {"position": position, "known": known, "borrowed": list(map(str, borrowed)), "stamp": self._stamp()}
        replace_text(self._record, json.dumps(record))
        replace_text(worktree.lent_mark, str(real))
        if not self._system.can_mount:
            UntrustedFolder(worktree.path).write(".git", self._pointer.encode())

    def _copy_settings(self, settings: list[Setting], common: Path) -> None:
        # Filters run inside too, or a file that is kept in Git LFS would be committed whole.
        copied = [(k, without_login(v)) for k, v in settings if gitconfig.runs_nothing(k) or _is_a_filter(k)]
        version = [("core.repositoryformatversion", "1"), ("core.logallrefupdates", "true")]
        self._folder.write("config", gitconfig.as_text([*version, *_OWN_SETTINGS, *copied]).encode())
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
        users_ignores = Path(dict(settings).get("core.excludesfile") or usual).expanduser()
        self._folder.write("info/exclude", f"{_text_of(users_ignores)}\n{_text_of(common / 'info/exclude')}".encode())
        self._folder.write("objects/info/alternates", f"{common / 'objects'}\n".encode())
        self._folder.make_folder("refs/heads")
        self._folder.remove("commondir")
        self._copy(common / "shallow", "shallow")

    def _start_from(self, real: Path, head: str) -> None:
        """This is its first turn, or bide or a person has moved the worktree since its last."""
        branch = f"refs/heads/{self._worktree.state.branch or 'trial'}"
        for name in _UNFINISHED:
            self._folder.remove(name)
        self._folder.write(branch, f"{head}\n".encode())
        self._folder.write("HEAD", f"ref: {branch}\n".encode())
        for name in (
            "index",
            "info/sparse-checkout",
            *_OF_A_MERGE,
            *(path.name for path in real.glob("sharedindex.*")),
        ):
            self._copy(real / name, name)

    async def _hide_encrypted_files(self, real: Path) -> None:
        """Without the key, git inside would take each one's plain text for a change, and commit it."""
        checkout = self._worktree.location.checkout
        if not encrypted.is_in_use(checkout):
            return
        with tempfile.TemporaryDirectory() as scratch:
            index = Path(shutil.copy2(real / "index", scratch))
            git = self._worktree.git.with_variables({"GIT_INDEX_FILE": str(index)})
            paths = await encrypted.in_the_index(git, checkout, self._worktree.state.base)
            listed = "".join(f"{path}\0" for path in paths)
            await git("update-index", "--skip-worktree", "-z", "--stdin", stdin=listed.encode())
            self._copy(index, "index")

    def _copy(self, source: Path, name: str) -> None:
        # With its time, by which git knows which entries of an index it cannot trust.
        if source.exists():
            self._folder.write(name, source.read_bytes(), source.stat().st_mtime_ns)

    async def take_back(self) -> str | None:
        """Call it only while nothing runs in the sandbox. Returns why its commits could not be taken, if so."""
        worktree = self._worktree
        if not worktree.lent_mark.exists():
            return None
        real, record, problem = Path(worktree.lent_mark.read_text()), self._recorded(), None
        if not self._system.can_mount and worktree.path.is_dir():
            UntrustedFolder(worktree.path).write(".git", f"gitdir: {real}\n".encode())
        # A trial's worktree has no branch, and nothing in it is kept.
        if worktree.state.branch and self._stamp() != record["stamp"]:
            try:
                await anyio.to_thread.run_sync(take_objects, self._folder, self._common)
                record["position"] = await self._take_commits(real, record)
            except (BideError, SandboxError, OSError) as error:
                record["position"] = []
                problem = f"Its commits could not be taken from the sandbox, so only its files are kept. {error}"
            replace_text(self._record, json.dumps(record))
        worktree.lent_mark.unlink()
        return problem

    async def _take_commits(self, real: Path, record: dict[str, list[str]]) -> list[str]:
        """Returns the worktree's new position."""
        worktree, git = self._worktree, self._worktree.git
        branch = f"refs/heads/{worktree.state.branch}"
        merging = self._folder.read("MERGE_HEAD") or b""
        merged = merging.decode().split() if _COMMITS.fullmatch(merging.strip()) else []
        with tempfile.TemporaryFile(buffering=0, dir=self._sandbox_folder) as packed:
            _, tip_outside = await asyncio.gather(self._pack(record, merged, packed), git.commit_of(branch))
            packed.seek(0)
            line = packed.read(_LONGEST_LINE).partition(b"\n")[0]
            if not _COMMITS.fullmatch(line):
                raise BideError("workspace_error", "Its git folder does not say which commit it is at.")
            packed.seek(len(line) + 1)
            await git("unpack-objects", "-q", "--strict", stdin=packed)
        head, *others = line.decode().split()
        checkout, known = worktree.location.checkout, [worktree.state.base, *record["known"]]
        for commit in dict.fromkeys([head, *others, *merged]):
            if commit not in known and await encrypted.has_plain_text(git, checkout, commit, known, sandboxed=True):
                await anyio.to_thread.run_sync(self._forget_its_commits)
                raise BideError("workspace_error", "They have the plain text of a file that git is to encrypt.")
        # Its stashes and side branches exist nowhere else, and nor does a commit that a person made meanwhile.
        kept_already = {None, head, *record["known"]}
        aside = [commit for commit in dict.fromkeys([tip_outside, *others]) if commit and commit not in kept_already]
        for commit in aside[:_MOST_SIDE_COMMITS]:
            await git("update-ref", worktree.ref(commit), commit)
        replace_text(
            worktree.side_commits, " ".join(commit for commit in aside[:_MOST_SIDE_COMMITS] if commit in others)
        )
        await asyncio.gather(
            git("read-tree", "--reset", head), git("update-ref", "-m", "bide: from the sandbox", branch, head)
        )
        if _text_of(real / "HEAD") != f"ref: {branch}\n":
            await git("symbolic-ref", "HEAD", branch)
        for name in _OF_A_MERGE:
            (real / name).unlink(missing_ok=True)
        if merged:
            (real / "MERGE_HEAD").write_text("".join(f"{commit}\n" for commit in merged))
        return [head, _text_of(real / "MERGE_HEAD")]

    def _forget_its_commits(self) -> None:
        for name in ("refs", "logs"):
            self._folder.remove(name)

    async def _pack(self, record: dict[str, list[str]], merged: list[str], output: IO[bytes]) -> None:
        git, temporary = (
            Path(shutil.which("git") or "git").absolute(),
            self._system.temporary_folder(self._sandbox_folder),
        )
        readable = [*self._system.folders, *toolchains.of_program(git), *map(Path, record["borrowed"])]
        confinement = Confinement(temporary, temporary, [self.path], readable)
        with anyio.fail_after(_SECONDS_TO_PACK):
            ran = await anyio.run_process(
                self._system.wrap(confinement, ["/bin/sh", "-c", _PACK, "sh", *merged]),
                input="".join(f"{commit}\n" for commit in record["known"]).encode(),
                stdout=output,
                stderr=subprocess.PIPE,
                cwd=temporary,
                env={"PATH": f"{git.parent}{os.pathsep}{os.defpath}", "GIT_DIR": str(self.path), "LC_ALL": "C"},
                check=False,
                start_new_session=True,
            )
        if ran.returncode:
            raise BideError("workspace_error", ran.stderr.decode(errors="replace").strip()[-1000:])

    def _recorded(self) -> dict[str, list[str]]:
        return json.loads(self._record.read_text()) if self._record.exists() else {}

    def _loose_files(self) -> list[str]:
        """The files at the top of its git folder, and its refs."""
        found = [name for name in os.listdir(self.path) if not (self.path / name).is_dir()]
        if not (self.path / "refs").is_symlink():
            for parent, _, names in os.walk(self.path / "refs"):
                found += [os.path.relpath(os.path.join(parent, name), self.path) for name in names]
        return sorted(found)

    def _stamp(self) -> list[str]:
        """It differs once a ref has moved. Most turns move none, and then there is nothing to pack."""
        names = [n for n in self._loose_files() if n.startswith("refs/") or n in ("HEAD", "MERGE_HEAD", "packed-refs")]
        statuses = {name: os.lstat(self.path / name) for name in names}
        return [f"{name} {status.st_ino} {status.st_ctime_ns}" for name, status in statuses.items()]


def _is_a_filter(key: str) -> bool:
    return key.startswith("filter.") and not encrypted.is_such_a_filter(key)


def _text_of(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""


def _object_folders(objects: Path) -> list[Path]:
    """The project's objects, and those that it borrows in its turn."""
    others = [line for line in _text_of(objects / "info/alternates").splitlines() if line and not line.startswith("#")]
    return [objects, *((objects / line).resolve() for line in others)]


def take_objects(own: UntrustedFolder, common: Path) -> None:
    """Copy each file that the project's repository lacks, if it really has the content that its name stands for."""
    for parent, _, names in os.walk(own.path / "lfs/objects"):
        for name in filter(re.compile(r"[0-9a-f]{64}").fullmatch, names):
            place = f"lfs/objects/{name[:2]}/{name[2:4]}/{name}"
            if Path(parent, name) == own.path / place and not (common / place).exists():
                _take(own, place, common / place)


def _take(own: UntrustedFolder, place: str, target: Path) -> None:
    source = own.open(place)
    if source is None:
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with source, tempfile.NamedTemporaryFile(dir=target.parent) as draft:
        shutil.copyfileobj(source, draft)
        draft.flush()
        with open(draft.name, "rb") as written:
            is_genuine = hashlib.file_digest(written, "sha256").hexdigest() == target.name
        if is_genuine and not target.exists():
            os.link(draft.name, target)
