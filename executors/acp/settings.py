"""Reading an agent's own settings files."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any


def read_settings(file: Path) -> Any:
    """Raises ValueError, naming the file, if it cannot be read."""
    try:
        text = file.read_text(encoding="utf-8-sig") if file.is_file() else None
        if text is None or file.suffix == ".toml":
            return text and tomllib.loads(text)
        # These agents take JSON with comments and trailing commas.
        for extra in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[]}])"):
            text = re.sub(rf'(?s)("(?:\\.|[^"\\])*")|{extra}', lambda match: match[1] or "", text)
        return json.loads(text)
    except (OSError, ValueError) as error:
        raise ValueError(f"{file} cannot be read ({error}). Correct it.") from None


def value_at(table: Any, *keys: str) -> Any:
    """None if the tables do not go that deep."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table
