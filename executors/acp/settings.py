"""Reads an agent's own settings files."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any


def read_settings(file: Path) -> Any:
    """Parse a TOML or JSON file. Return None if it is missing, and raise ValueError if it cannot be read."""
    try:
        text = file.read_text(encoding="utf-8-sig") if file.is_file() else None
        if text is None or file.suffix == ".toml":
            return text and tomllib.loads(text)
        # These agents accept JSON with comments and trailing commas. Strings are matched too, to leave them intact.
        for extra in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[]}])"):
            text = re.sub(rf'(?s)("(?:\\.|[^"\\])*")|{extra}', lambda match: match[1] or "", text)
        return json.loads(text)
    except (OSError, ValueError) as error:
        raise ValueError(f"{file} cannot be read ({error}). Correct it.") from None


def value_at(table: Any, *keys: str) -> Any:
    """Follow the keys through nested tables and return the value, or None if any of them is missing."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table
