"""What a sandbox is asked to allow: by a person in `bide.toml`, and by an executor for one of its processes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field

from schemas.text.hosts import Destination
from schemas.values import ConfigModel, OneOrMany

_NAMES_A_SECRET = re.compile(r"(?i)((api|access|private).?key|token|secret|password|authorization)$|(?-i:_KEY|_PAT)$")
_NOT_A_SECRET = re.compile(r"(Bearer )?(\{(env|file):.*|\$.*|)")
"""These values only say where to find one."""


def is_a_secret(name: str, value: Any) -> bool:
    return isinstance(value, str) and bool(_NAMES_A_SECRET.search(name)) and not _NOT_A_SECRET.fullmatch(value)


def _check_path(setting: str) -> str:
    if not setting.strip() or "\0" in setting or re.search(r"[*$]", setting):
        raise ValueError(f'{setting!r} is not a plain path. Name one file or folder, such as "~/.rustup".')
    return setting.strip()


def _check_variable_name(setting: str) -> str:
    if not re.fullmatch(r"[\w*]+", setting.strip()):
        raise ValueError(
            f"{setting!r} is not a variable's name. To give one a value, use the executor's own env table."
        )
    return setting.strip()


def _check_destination(setting: str) -> str:
    return str(Destination.read(setting))


def _check_memory(size: ByteSize | None) -> ByteSize | None:
    if size is not None and size < 10_000_000:
        raise ValueError('no program runs in so little. Give a number and a unit, such as "8GB".')
    return size


class SandboxSettings(ConfigModel):
    """What an executor's sandbox allows beyond what every sandbox does, and its limits."""

    read: Annotated[tuple[Annotated[str, AfterValidator(_check_path)], ...], OneOrMany] = ()
    write: Annotated[tuple[Annotated[str, AfterValidator(_check_path)], ...], OneOrMany] = ()
    network: Annotated[tuple[Annotated[str, AfterValidator(_check_destination)], ...], OneOrMany] = ()
    env: Annotated[tuple[Annotated[str, AfterValidator(_check_variable_name)], ...], OneOrMany] = ()
    github: bool = True
    """Whether `gh` and `git fetch` may read the project's own repository, through bide."""
    processes: Annotated[int, Field(ge=1, le=1_000_000)] = 1024
    memory: Annotated[ByteSize | None, AfterValidator(_check_memory)] = None
    """By default it is half of the machine's."""


def _parse_sandbox_setting(setting: Any) -> Any:
    """Read `true` as a sandbox with the default settings, and `false` as no sandbox."""
    if isinstance(setting, str):
        setting = {"true": True, "false": False}.get(setting.strip().lower(), setting)
    if isinstance(setting, bool):
        return {} if setting else None
    if setting is None or isinstance(setting, dict | SandboxSettings):
        return setting
    raise ValueError('give true, false, or a table such as { network = ["*.example.com"] }.')


MaybeSandbox = Annotated[SandboxSettings | None, BeforeValidator(_parse_sandbox_setting)]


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
    """The hosts and ports that it connects to."""
    settings: Mapping[str, Path] = field(default_factory=dict)
    """The user's files and folders to put in the private home folder, keyed by their path there.

    Changes to them stay inside the sandbox.
    """
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of other files to put in the private home folder, keyed by their path there."""
    links: Mapping[str, Path] = field(default_factory=dict)
    """Links to put there too. What each leads to must be among `read`."""
    home_variables: Mapping[str, str] = field(default_factory=dict)
    """Variables that are set to a place in the private home folder."""
    shown_as: str | None = None
    """What a person is told is running, if its command would not say."""
    is_a_flow: bool = False
    """Whether its command is `FLOW_COMMAND` with arguments. Without a sandbox it can then be forked from a warm one."""


NO_NEEDS = Needs()


def proxy_for(variables: Mapping[str, str], scheme: str, destination: Destination) -> str | None:
    """Return the address of the user's own proxy, if their variables send that connection through one."""
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]  # It is slow to import.

    def setting(name: str) -> str:
        return variables.get(f"{name}_proxy") or variables.get(f"{name}_proxy".upper()) or ""

    url = (setting(scheme) or setting("all")).strip()
    is_this_machine = destination.host in ("localhost", "::1") or destination.host.startswith("127.")
    if not url or is_this_machine or proxy_bypass_environment(str(destination), {"no": setting("no")}):
        return None
    return url if "://" in url else f"http://{url}"
