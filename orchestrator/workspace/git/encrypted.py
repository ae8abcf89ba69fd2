"""Files that a git filter such as git-crypt encrypts. A worktree has their plain text, and no commit may have it.

The key never enters a sandbox. There git leaves these files alone, and bide encrypts what has changed when it takes a
snapshot. A file is one of them if the attributes of the worktree, the user's checkout or the ticket's base say so.
The work can change the first, and the second too by landing, while its worktree still has the plain text.
"""

import re
import tempfile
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


async def _filters(git: Git, paths: Collection[str], *options: str) -> dict[str, str]:
    """Return the filter of each of the paths that is encrypted, by the attributes of that git's checkout."""
    listed = "".join(f"{path}\0" for path in paths).encode()
    found = (await git("check-attr", *options, "-z", "--stdin", "filter", stdin=listed)).split("\0")
    return {path: name for path, name in zip(found[::3], found[2::3], strict=False) if is_such_a_filter(name)}


async def _filters_at(commit: str, checkout: Path, paths: Collection[str]) -> dict[str, str]:
    """Do as `_filters` does, by the attributes that a commit has."""
    with tempfile.TemporaryDirectory() as scratch:
        git = Git(checkout, {"GIT_INDEX_FILE": f"{scratch}/index"})
        await git("read-tree", commit)
        return await _filters(git, paths, "--cached")


async def _among(git: Git, checkout: Path, base: str, paths: Collection[str]) -> set[str]:
    """Return those of the paths that are encrypted."""
    by_the_base = await _filters_at(base, checkout, paths)
    return {*await _filters(git, paths), *await _filters(Git(checkout), paths), *by_the_base}


async def _files_in_the_index(git: Git) -> dict[str, tuple[str, str]]:
    """Return the mode and the blob of each ordinary file."""
    rows = [entry.partition("\t") for entry in await git.names("ls-files", "--stage")]
    return {
        path: (mode, blob) for facts, _, path in rows for mode, blob, _ in [facts.split()] if mode in _ORDINARY_MODES
    }


async def in_the_index(git: Git, checkout: Path, base: str) -> set[str]:
    return await _among(git, checkout, base, await _files_in_the_index(git))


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
        for path in await in_the_index(each, checkout, base)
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
    """Return the files that are not encrypted, and have gained the text of one that is or have replaced one."""
    if not is_in_use(checkout):
        return []
    listed = await git.names("ls-files", "--cached", "--others", "--exclude-standard")
    changed = await git.names("diff", "--name-only", "--no-renames", "--no-ext-diff", "--ignore-submodules", base)
    paths = {*changed, *(set(listed) - set(await git.names("ls-tree", "-r", "--name-only", base)))}
    paths -= await _among(git, checkout, base, paths)
    contents = {path: (git.folder / path).read_bytes() for path in sorted(paths) if _is_a_file_in(git.folder, path)}
    in_the_open = [path for path, content in contents.items() if not content.startswith(_ALREADY_ENCRYPTED)]
    replaced = await _stored_encrypted(git, base, in_the_open)
    return sorted({*replaced, *await _with_plain_text(git, checkout, base, contents)})


async def _stored_encrypted(git: Git, commit: str, paths: Collection[str]) -> list[str]:
    """Return those of the paths at which the commit has git-crypt's output, whatever its attributes say."""
    if not paths:
        return []
    searched = await git.attempt("grep", "--no-color", "-zlaF", _ALREADY_ENCRYPTED.strip(b"\0").decode(), commit)
    likely = set(searched.stdout.decode(errors="replace").split("\0")) & {f"{commit}:{path}" for path in paths}
    return [
        name.partition(":")[2]
        for name in likely
        if (await git.attempt("cat-file", "blob", name)).stdout.startswith(_ALREADY_ENCRYPTED)
    ]


async def _encrypt_with(name: str, checkout: Path, path: str, content: bytes) -> str:
    """Store the content through the filter of that name, whatever the attributes say, and return the blob."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, ".gitattributes").write_text(f"* filter={name}\n")
        git = Git(Path(scratch), {"GIT_DIR": str(git_folder_of(checkout)), "GIT_WORK_TREE": scratch})
        # Unless a filter is required, git stores the plain text when it fails.
        required = f"filter.{name}.required=true"
        return await git("-c", required, "hash-object", "-w", "--stdin", f"--path={path}", stdin=content)


async def keep_plain_text_out(git: Git, checkout: Path, base: str) -> None:
    """Mend the index of a snapshot that is being taken, into which all of the worktree's files have been added."""
    if not is_in_use(checkout):
        return
    users, files = Git(checkout), await _files_in_the_index(git)
    by_the_checkout = await _filters(users, files)
    others = files.keys() - by_the_checkout.keys() - (await _filters(git, files)).keys()
    by_the_base_alone = await _filters_at(base, checkout, others)
    for path in (path for path in by_the_checkout | by_the_base_alone if _is_a_file_in(git.folder, path)):
        (mode, blob), content = files[path], (git.folder / path).read_bytes()
        if content.startswith(_ALREADY_ENCRYPTED):
            blob = await users("hash-object", "-w", "--stdin", "--no-filters", stdin=content)
        elif path in by_the_checkout:
            blob = await users("hash-object", "-w", "--stdin", f"--path={path}", stdin=content)
        # A user who has committed this very text has stopped encrypting the file on purpose.
        elif blob != await users.maybe("rev-parse", f"HEAD:{path}"):
            blob = await _encrypt_with(by_the_base_alone[path], checkout, path, content)
        await git("update-index", "--cacheinfo", mode, blob, path)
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
    if sandboxed and await _among(git, checkout, known[0], paths):
        return True
    contents = {blob: (await git.attempt("cat-file", "blob", blob)).stdout for _, blob in written}
    in_the_open = {path for path, blob in written if not contents[blob].startswith(_ALREADY_ENCRYPTED)}
    if await _stored_encrypted(git, known[0], in_the_open):
        return True
    return bool(await _with_plain_text(git, checkout, known[0], contents))
