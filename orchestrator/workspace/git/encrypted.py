"""Files that a git filter such as git-crypt encrypts. A worktree has their plain text, and no commit may have it.

The key never enters a sandbox. There git leaves these files alone, and bide encrypts what has changed when it takes a
snapshot. Which files they are is decided by the user's checkout as well, so that the work cannot take one off the list.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from orchestrator.git_folders import common_folder_of, git_folder_of
from orchestrator.workspace.git.commands import Git

_ENCRYPTS = re.compile(r"(?i)crypt|sops|strongbox")
_DEFINES_SUCH_A_FILTER = re.compile(rb'(?im)^\s*\[filter\s+"[^"]*(crypt|sops|strongbox)')
_ALREADY_ENCRYPTED = b"\0GITCRYPT\0"
_TELLING_LINE = 24
_ORDINARY_MODES = ("100644", "100755")


def is_such_a_filter(name: str) -> bool:
    return _ENCRYPTS.search(name) is not None


def is_in_use(checkout: Path) -> bool:
    """These tools set their filter in the repository's own settings, when it is unlocked."""
    config = common_folder_of(checkout) / "config"
    return config.is_file() and _DEFINES_SUCH_A_FILTER.search(config.read_bytes()) is not None


def folder_of_keys(checkout: Path) -> Path | None:
    """git-crypt looks for this in the git folder of whichever worktree it is run for."""
    folders = (folder / "git-crypt" for folder in (git_folder_of(checkout), common_folder_of(checkout)))
    return next(filter(Path.is_dir, folders), None)


async def among(git: Git, paths: Collection[str]) -> set[str]:
    """Return those of the paths that are encrypted, by the attributes of that git's checkout."""
    listed = "".join(f"{path}\0" for path in paths).encode()
    found = (await git("check-attr", "-z", "--stdin", "filter", stdin=listed)).split("\0")
    return {path for path, name in zip(found[::3], found[2::3], strict=False) if is_such_a_filter(name)}


async def _files_in_the_index(git: Git) -> dict[str, tuple[str, str]]:
    """Return the mode and the blob of each ordinary file."""
    rows = [entry.partition("\t") for entry in await git.names("ls-files", "--stage")]
    return {
        path: (mode, blob) for facts, _, path in rows for mode, blob, _ in [facts.split()] if mode in _ORDINARY_MODES
    }


async def in_the_index(git: Git, checkout: Path) -> set[str]:
    paths = list(await _files_in_the_index(git))
    return await among(git, paths) | await among(Git(checkout), paths)


def _is_a_file_in(folder: Path, path: str) -> bool:
    return (folder / path).is_file() and (folder / path).resolve() == folder.resolve() / path


def _lines_of(content: bytes) -> set[bytes]:
    return {line.strip() for line in content.splitlines()} - {b""}


async def _with_plain_text(git: Git, checkout: Path, base: str, contents: Mapping[str, bytes]) -> list[str]:
    """Return the names of the contents that have half of an encrypted file's text, or one of its longer lines.

    A line does not count if `base` has it in the open, as an `.env.example` may.
    """
    secrets = [
        _lines_of((each.folder / path).read_bytes())
        for each in (Git(checkout), git)
        for path in await in_the_index(each, checkout)
        if _is_a_file_in(each.folder, path)
    ]
    found = []
    for name, content in contents.items():
        lines = set() if content.startswith(_ALREADY_ENCRYPTED) else _lines_of(content)
        for secret in (secret for secret in secrets if not secret.isdisjoint(lines)):
            patterns = b"\n".join(line for line in secret if b"\0" not in line)
            searched = await git.attempt(
                "grep", "--no-color", "--no-line-number", "--no-column", "-hIF", "-f", "-", base, stdin=patterns
            )
            private = secret - _lines_of(searched.stdout)
            shared = [len(line) for line in private & lines]
            if shared and (max(shared) >= _TELLING_LINE or 2 * sum(shared) >= sum(map(len, private))):
                found.append(name)
                break
    return found


async def plain_copies(git: Git, checkout: Path, base: str) -> list[str]:
    """Return the files that are not encrypted, and have gained the text of one that is."""
    if not is_in_use(checkout):
        return []
    listed = await git.names("ls-files", "--cached", "--others", "--exclude-standard")
    changed = await git.names("diff", "--name-only", "--no-renames", "--no-ext-diff", "--ignore-submodules", base)
    paths = {*changed, *(set(listed) - set(await git.names("ls-tree", "-r", "--name-only", base)))}
    paths -= await among(git, paths) | await among(Git(checkout), paths)
    contents = {path: (git.folder / path).read_bytes() for path in sorted(paths) if _is_a_file_in(git.folder, path)}
    return await _with_plain_text(git, checkout, base, contents)


async def keep_plain_text_out(git: Git, checkout: Path, base: str) -> None:
    """Mend the index of a snapshot that is being taken, into which all of the worktree's files have been added."""
    if not is_in_use(checkout):
        return
    users, files = Git(checkout), await _files_in_the_index(git)
    for path in await among(users, files):
        if _is_a_file_in(git.folder, path):
            content = (git.folder / path).read_bytes()
            how = "--no-filters" if content.startswith(_ALREADY_ENCRYPTED) else f"--path={path}"
            blob = await users("hash-object", "-w", "--stdin", how, stdin=content)
            await git("update-index", "--cacheinfo", files[path][0], blob, path)
    for path in await plain_copies(git, checkout, base):
        await git("reset", "--quiet", base, "--", path)


async def has_plain_text(git: Git, checkout: Path, commit: str, known: Sequence[str], sandboxed: bool) -> bool:
    """Say whether an executor's commits up to that one have an encrypted file's text. `known` begins with its base."""
    if not is_in_use(checkout):
        return False
    commits = await git("rev-list", "--stdin", stdin="".join([f"{commit}\n", *(f"^{it}\n" for it in known)]).encode())
    options = ("--stdin", "--no-commit-id", "--root", "-r", "-c", "-z", "--no-renames", "--no-abbrev")
    listed = (await git("diff-tree", *options, stdin=f"{commits}\n".encode())).split("\0")
    written = {(path, facts.split()[-2]) for facts, path in zip(listed[::2], listed[1::2], strict=False)}
    written = {(path, blob) for path, blob in written if blob.strip("0")}
    paths = {path for path, _ in written}
    # Nothing in a sandbox can encrypt, so whatever it wrote at such a path is plain text.
    if sandboxed and (await among(git, paths) or await among(Git(checkout), paths)):
        return True
    contents = {blob: (await git.attempt("cat-file", "blob", blob)).stdout for _, blob in written}
    return bool(await _with_plain_text(git, checkout, known[0], contents))
