"""The folders that the programs on a PATH need, found without opening the rest of the home folder.

A program in `PREFIX/bin` usually needs `PREFIX/lib` and the like. The whole of PREFIX is never taken, because it
may hold credentials, as `~/.cargo` does.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from orchestrator.files import Stamp, stamp_of
from orchestrator.sandbox.confinement import follow, is_within

_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
_BESIDE_THE_PROGRAMS = {
    *("bin", "sbin", "shims", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"),
    *("versions", "version", "plugins", "pyenv.d", "rbenv.d", "installs", "tools"),  # version managers
    *("pkg", "src", "go.env", "VERSION", "conf", "jmods", "release", "boot"),  # Go and Java
    *("conda-meta", "ssl", "Cellar", "opt"),  # conda and Homebrew
}
_SHARED_PREFIXES = (".local", ".config")
"""These hold the data of many programs, so only `lib` is taken from them."""
_KEPT_ELSEWHERE = {".cargo": (".rustup",), ".linuxbrew": (".linuxbrew/etc/ca-certificates", ".linuxbrew/etc/openssl@3")}
"""For a prefix of this name, what else its programs need, from the folder above it."""
_CHOOSE_A_VERSION = (
    *(".tool-versions", ".asdfrc", ".python-version", ".ruby-version", ".node-version", ".nvmrc", ".java-version"),
    *(".mise.toml", "mise.toml", ".config/mise/config.toml", ".config/mise/conf.d", ".nvm/alias"),
)
"""Without these, a version manager's shim would silently run another version."""
_ROOTS = ("PYENV_ROOT", "RBENV_ROOT", "NODENV_ROOT", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "VOLTA_HOME")
TOOLCHAIN_VARIABLES = (*_ROOTS, "JAVA_HOME", "GOROOT", "RUSTUP_HOME", "MAVEN_HOME", "GRADLE_HOME")
"""Each names the folder in which a toolchain, or a version manager, is installed."""


def of_version_managers(variables: Mapping[str, str], home: Path) -> list[Path]:
    found = [home / name for name in _CHOOSE_A_VERSION]
    for name in TOOLCHAIN_VARIABLES:
        if os.path.isabs(folder := variables.get(name, "")) and not _holds_any(Path(folder), [home]):
            found += [Path(folder)] if name == "RUSTUP_HOME" else _around(Path(folder, "bin"), [home])
    return found


def of_path(search_path: str, off_limits: Sequence[Path], private: Sequence[Path]) -> list[Path]:
    """What the programs on a PATH need.

    Folders in `off_limits` are passed over. The folders in `private`, such as the home folder, are never taken
    for a toolchain or for the prefix of one.
    """
    found = []
    for name in dict.fromkeys(search_path.split(os.pathsep)):
        folder = Path(name)
        if folder.is_absolute() and not is_within(folder, off_limits) and not is_within(folder.resolve(), off_limits):
            found += _of_folder(folder, tuple(private), stamp_of(folder))
    return found


@lru_cache(maxsize=256)
def _of_folder(folder: Path, private: tuple[Path, ...], unchanged_since: Stamp) -> list[Path]:
    if not os.access(folder, os.R_OK) or not folder.is_dir() or _holds_any(folder, private):
        return []
    found = [folder, *_around(folder, private), *_around(folder.resolve(), private)]
    real_folder = folder.resolve()
    for entry in os.scandir(folder):
        # Most links in a folder such as /usr/bin stay in the system, and following each would be slow.
        if entry.is_symlink() and not os.path.realpath(entry).startswith(("/usr/", f"{real_folder}/")):
            found += of_program(Path(entry.path), private)
    return list(dict.fromkeys(found))


def of_program(program: Path, private: Sequence[Path] = ()) -> list[Path]:
    """The program and what it needs, wherever the links to it lead."""
    if not os.path.isfile(program):
        return []
    real, links = follow(program)
    found = [program]
    for place in (*(link for link in links if os.path.isfile(link)), real):
        found += _around(place.parent, private)
    return found


def _around(folder: Path, private: Sequence[Path]) -> Iterator[Path]:
    """The rest of the installation that a folder of programs belongs to."""
    prefix = folder.parent
    if "node_modules" in folder.parts:
        yield Path(*folder.parts[: folder.parts.index("node_modules") + 1])
    elif folder.name in _PROGRAM_FOLDERS and not _holds_any(prefix, [*private, Path.home()]):
        names = ("lib",) if prefix.name in _SHARED_PREFIXES else _BESIDE_THE_PROGRAMS
        yield from (prefix / name for name in sorted(names) if os.path.exists(prefix / name))
        yield from (prefix.parent / name for name in _KEPT_ELSEWHERE.get(prefix.name, ()))
        # A virtual environment has no standard library of its own.
        interpreter = folder / "python"
        if (prefix / "pyvenv.cfg").exists() and interpreter.resolve().parent != folder.resolve():
            yield interpreter
            yield from _around(interpreter.resolve().parent, private)


def _holds_any(folder: Path, private: Sequence[Path]) -> bool:
    return any(is_within(place, [folder, folder.resolve()]) for place in private)
