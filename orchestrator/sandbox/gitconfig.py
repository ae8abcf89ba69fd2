"""The settings of git that may cross the sandbox's wall, in either direction."""

import re
from collections.abc import Iterable

from orchestrator.workspace.git.commands import Setting

_HARMLESS = re.compile(
    r"core\.(filemode|ignorecase|precomposeunicode|symlinks|autocrlf|eol|logallrefupdates|sparsecheckout(cone)?)"
    r"|user\.(name|email)|init\.defaultbranch|merge\.conflictstyle|extensions\.objectformat"
    r"|remote\..+\.(url|fetch)|branch\..+\.(remote|merge)|submodule\..+\.(url|active)"
)


def runs_nothing(key: str) -> bool:
    """Whether the setting is known to make git run no program."""
    return _HARMLESS.fullmatch(key) is not None


def as_text(settings: Iterable[Setting]) -> str:
    lines = []
    for key, value in settings:
        section, _, name = key.rpartition(".")
        section, _, subsection = section.partition(".")
        lines.append(f"[{section} {_quoted(subsection)}]" if subsection else f"[{section}]")
        lines.append(f"\t{name} = {_quoted(value)}")
    return "\n".join([*lines, ""])


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
