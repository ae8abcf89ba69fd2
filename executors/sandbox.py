"""What a sandbox is asked to allow: by a person in `bide.toml`, and by an executor for one of its processes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from schemas.hosts import Destination
from schemas.values import ConfigModel, OneOrMany


def _a_path(written: str) -> str:
    if not written.strip() or "\0" in written or re.search(r"[*$]", written):
        raise ValueError(f'{written!r} is not a plain path. Name one file or folder, such as "~/.rustup".')
    return written.strip()


def _a_variable(written: str) -> str:
    if not re.fullmatch(r"[\w*]+", written.strip()):
        raise ValueError(
            f"{written!r} is not a variable's name. To give one a value, use the executor's own env table."
        )
    return written.strip()


def _a_destination(written: str) -> str:
    return str(Destination.read(written))


class SandboxSettings(ConfigModel):
    """What an executor's sandbox allows beyond what every sandbox does."""

    read: Annotated[tuple[Annotated[str, AfterValidator(_a_path)], ...], OneOrMany] = ()
    write: Annotated[tuple[Annotated[str, AfterValidator(_a_path)], ...], OneOrMany] = ()
    network: Annotated[tuple[Annotated[str, AfterValidator(_a_destination)], ...], OneOrMany] = ()
    env: Annotated[tuple[Annotated[str, AfterValidator(_a_variable)], ...], OneOrMany] = ()


def _switch_or_table(written: Any) -> Any:
    if isinstance(written, str):
        written = {"true": True, "false": False}.get(written.strip().lower(), written)
    if isinstance(written, bool):
        return {} if written else None
    if written is None or isinstance(written, dict | SandboxSettings):
        return written
    raise ValueError('give true, false, or a table such as { network = ["*.example.com"] }.')


MaybeSandbox = Annotated[SandboxSettings | None, BeforeValidator(_switch_or_table)]


@dataclass(frozen=True)
class Needs:
    """What one process needs in order to work inside a sandbox. Without a sandbox it has all of this already."""

    project: bool = False
    """Whether it runs code from the project's own folder."""
    programs: tuple[Path, ...] = ()
    """Programs that it starts by their full paths."""
    read: tuple[Path, ...] = ()
    sockets: tuple[Path, ...] = ()
    destinations: tuple[Destination, ...] = ()
    variables: tuple[str, ...] = ()
    """The names of the scheduler's variables that it is given. `*` stands for any text."""
    settings: Mapping[str, Path] = field(default_factory=dict)
    """The user's files and folders to put in the private home folder, by their place there. Changes stay inside."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Other files to put there, with their text."""
    logins: Mapping[str, Path] = field(default_factory=dict)
    """JSON files to put there too. A token that is refreshed inside is written back to the user's file."""
    home_variables: Mapping[str, str] = field(default_factory=dict)
    """Variables that are set to a place in the private home folder."""


NO_NEEDS = Needs()
