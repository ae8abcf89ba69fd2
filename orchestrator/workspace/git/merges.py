"""Merges commits without a worktree, and reads the conflicts in which both sides only added lines."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.git_folders import common_folder_of
from orchestrator.workspace.git.commands import Git
from schemas.errors import BideError

OLDEST_GIT = "2.38"
_BASE, _OURS, _THEIRS = 1, 2, 3
_ORDINARY_MODES = ("100644", "100755")
_MARKER_SIZE = 41
_MARKERS = re.compile(rb"(?m)^(<{%d} ours|\|{%d} base|={%d}|>{%d} theirs)\r?\n" % ((_MARKER_SIZE,) * 4))
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
_NOBODY = {f"GIT_{who}_{part}": "bide" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
_CHANGELOG = re.compile(r"(?i)(changelog|changes|history|news)(\.(md|mdx|markdown|rst|txt|adoc|org))?")

Versions = dict[int, tuple[str, str]]
"""The mode and the blob of each version of a file that conflicts, by git's numbers for the base and the two sides."""
Piece = tuple[bytes, bytes]
"""The lines that each side added at one place. A piece that git merged by itself has its lines first, and no others."""


@dataclass(frozen=True)
class Merged:
    files: str
    """A tree, which has conflict markers unless the merge is clean."""
    is_clean: bool
    conflicts: dict[str, Versions]


def read_versions(entries: Iterable[str]) -> dict[str, Versions]:
    """Read what `ls-files --unmerged` or `merge-tree` lists."""
    found: dict[str, Versions] = {}
    for facts, _, path in (entry.partition("\t") for entry in entries if entry):
        mode, blob, number = facts.split()
        found.setdefault(path, {})[int(number)] = mode, blob
    return found


async def merge(git: Git, ours: str, theirs: str) -> Merged:
    ran = await git.attempt("merge-tree", "--write-tree", "--no-messages", "-z", ours, theirs)
    files, *entries = ran.stdout.decode(errors="replace").split("\0")
    if ran.returncode > 1 or not files:
        said = ran.stderr.decode(errors="replace").strip()
        said = f"Install git {OLDEST_GIT} or later." if "usage:" in said or "--write-tree" in said else said
        raise BideError("workspace_error", f"`git merge-tree` failed in {git.folder}:\n{said}")
    return Merged(files, not ran.returncode, read_versions(entries))


async def _two_sides(git: Git, base: str, work: str, onto: str) -> tuple[str, str]:
    """Return commits with the files of `onto` and of `work`, whose only history is the files of `base`."""
    author = git.with_variables(_NOBODY)

    async def copy_of(commit: str, *parent: str) -> str:
        return await author("commit-tree", "--no-gpg-sign", "-m", "A side of a merge", f"{commit}^{{tree}}", *parent)

    root = await copy_of(base)
    return await copy_of(onto, "-p", root), await copy_of(work, "-p", root)


async def apply_change(git: Git, base: str, work: str, onto: str) -> Merged:
    """Make the change from `base` to `work` on another commit, whatever history the three share."""
    return await merge(git, *await _two_sides(git, base, work, onto))


async def apply_change_plainly(git: Git, base: str, work: str, onto: str) -> Merged:
    """Do the same in an empty repository that borrows the objects, so that no attribute or merge driver has a say."""
    ours, theirs = await _two_sides(git, base, work, onto)
    object_format = await git("rev-parse", "--show-object-format")
    with tempfile.TemporaryDirectory() as scratch:
        plain = Git(Path(scratch), _NO_SETTINGS | {"XDG_CONFIG_HOME": scratch, "GIT_DIR": scratch})
        await plain("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
        Path(scratch, "refs/heads/target").write_text(f"{ours}\n")
        Path(scratch, "refs/heads/approved").write_text(f"{theirs}\n")
        objects = common_folder_of(git.folder) / "objects"
        return await merge(plain.with_variables({"GIT_OBJECT_DIRECTORY": str(objects)}), "target", "approved")


async def _content(git: Git, blob: str) -> bytes:
    return (await git.attempt("cat-file", "blob", blob)).stdout


async def _pieces(git: Git, versions: Versions) -> list[Piece] | None:
    """Return the file piece by piece, or None unless both sides only added lines in each of its conflicts."""
    modes = {mode for mode, _ in versions.values()}
    if not (_OURS in versions and _THEIRS in versions and len(modes) == 1 and modes <= {*_ORDINARY_MODES}):
        return None
    with tempfile.TemporaryDirectory() as scratch:
        files = {number: Path(scratch, str(number)) for number in (_OURS, _BASE, _THEIRS)}
        for number, file in files.items():
            content = await _content(git, versions[number][1]) if number in versions else b""
            if _MARKERS.search(content):
                return None
            file.write_bytes(content)
        options = ("-p", "--diff3", f"--marker-size={_MARKER_SIZE}", "-Lours", "-Lbase", "-Ltheirs")
        ran = await git.attempt("merge-file", *options, *map(str, files.values()))
    if not ran.stdout:  # It is a binary file.
        return None
    before, *rest = _MARKERS.split(ran.stdout)[::2]
    pieces = [(before, b"")]
    for ours, base, theirs, after in zip(*(rest[start::4] for start in range(4)), strict=True):
        # Git counts a last line as changed by both sides if they had to add its line break.
        if not (ours.startswith(base) and theirs.startswith(base)):
            return None
        pieces += [(base, b""), (ours.removeprefix(base), theirs.removeprefix(base)), (after, b"")]
    return pieces


class KeepBoth:
    """The files in which bide itself keeps all the lines that both sides added."""

    def __init__(self, patterns: Sequence[str], subfolder: Path) -> None:
        """`patterns` start from the project's folder, and `subfolder` leads there from the top of the repository."""
        self._patterns, self._subfolder = patterns, subfolder

    def covers(self, path: str, is_a_program: bool = False) -> bool:
        from wcmatch import glob  # It is slow to import.

        relative = os.path.relpath(f"/{path}", f"/{self._subfolder}")
        is_listed = glob.globmatch(relative, self._patterns, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.MATCHBASE)
        return is_listed or (not is_a_program and _CHANGELOG.fullmatch(os.path.basename(path)) is not None)

    async def settle(self, git: Git, conflicts: Mapping[str, Versions]) -> dict[str, str]:
        """Return a line for `update-index --index-info` for each of the files that can be settled so."""
        settled = {}
        for path, versions in conflicts.items():
            is_a_program = any(mode == "100755" for mode, _ in versions.values()) and "." not in os.path.basename(path)
            if self.covers(path, is_a_program) and (pieces := await _pieces(git, versions)):
                content = b"".join(ours + theirs for ours, theirs in pieces)
                blob = await git("hash-object", "-w", "--no-filters", "--stdin", stdin=content)
                settled[path] = f"{versions[_OURS][0]} {blob}\t{path}\0"
        return settled

    async def applied_to(self, git: Git, merged: Merged) -> Merged:
        settled = await self.settle(git, merged.conflicts)
        if not settled:
            return merged
        with tempfile.TemporaryDirectory() as scratch:
            apart = git.with_variables({"GIT_INDEX_FILE": os.path.join(scratch, "index")})
            await apart("read-tree", merged.files)
            await apart("update-index", "-z", "--index-info", stdin="".join(settled.values()).encode())
            files = await apart("write-tree")
        left = {path: versions for path, versions in merged.conflicts.items() if path not in settled}
        return Merged(files, not left, left)


async def only_keeps_both_sides(git: Git, merged: Merged, commit: str) -> bool:
    """Say whether the commit has just what git merged, and in each conflict one side's lines and then the other's."""
    listed = await git.names("diff-tree", "-r", "--no-renames", "--ignore-submodules=none", merged.files, commit)
    changed = {path: facts.split() for facts, path in zip(listed[::2], listed[1::2], strict=True)}
    if changed.keys() != merged.conflicts.keys() or not (merged.is_clean or merged.conflicts):
        return False
    for path, (_, mode, _, blob, _) in changed.items():
        pieces = await _pieces(git, merged.conflicts[path])
        if pieces is None or mode != merged.conflicts[path][_OURS][0]:
            return False
        content, places = await _content(git, blob), {0}
        for piece in pieces:
            places = {at + len(way) for way in _ways_to_keep(*piece) for at in places if content.startswith(way, at)}
        if len(content) not in places:
            return False
    return True


def _ways_to_keep(ours: bytes, theirs: bytes) -> set[bytes]:
    """Git shows only once the lines that both blocks begin or end with. That still counts if they are blank."""
    first, second = ours.splitlines(keepends=True), theirs.splitlines(keepends=True)
    shared = {0: b"", -1: b""}
    for end in shared:
        while first and second and first[end] == second[end] and not first[end].strip():
            line = second.pop(end)
            first.pop(end)
            shared[end] = line + shared[end] if end else shared[end] + line
    trimmed = {b"".join([shared[0], *lines, shared[-1]]) for lines in (first + second, second + first)}
    return {ours + theirs, theirs + ours, *trimmed}
