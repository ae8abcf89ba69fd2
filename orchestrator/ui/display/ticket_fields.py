"""The fields with which a person submits or edits a ticket, and how their text is read."""

import os
import re
import shlex
from collections.abc import Callable

from orchestrator.service.intake import read_uploads
from schemas.attachments import Upload
from schemas.errors import BideError
from schemas.forms.editing import Editable
from schemas.sizes import parse_json
from schemas.text.escapes import visible
from schemas.tickets import Ticket
from schemas.values import JsonObject

ATTACH = "Files to attach"
MODE = "Mode (work, plan or ask)"


def to_submit(executor: str, repo: str | None) -> dict[str, str]:
    others = (ATTACH, "Labels", "Priority", "After", "On", MODE, "At", "Base", "Model", "Data", "Key")
    return {"Title": "", "Body": "", "Executor": executor, "Repo": repo or ""} | dict.fromkeys(others, "")


def attached(typed: dict[str, str]) -> tuple[Upload, ...]:
    """A file that is dropped on a terminal arrives quoted as for a shell, and one that is typed may not be."""
    paths = []
    for line in filter(None, map(str.strip, typed[ATTACH].splitlines())):
        try:
            paths += [line] if os.path.exists(os.path.expanduser(line)) else shlex.split(line)
        except ValueError:
            paths.append(line)
    return read_uploads(paths)


def submission(typed: dict[str, str]) -> JsonObject:
    fields: JsonObject = {"title": typed["Title"], "body": typed["Body"], "labels": _labels(typed["Labels"])}
    fields |= {name.lower(): typed[name].strip() or None for name in ("Executor", "Repo", "At", "Base", "Model", "Key")}
    return fields | {
        "priority": whole_number("Priority", typed["Priority"].strip() or "0"),
        "after": _numbers("After", typed["After"]),
        "on": _numbers("On", typed.get("On", "")),
        "mode": typed.get(MODE, "").strip() or "work",
        "data": parse_json(typed["Data"].strip() or "{}", "Data"),
    }


def to_edit(ticket: Ticket, escape: Callable[[str], str] = visible) -> dict[str, Editable]:
    fields = {"Title": ticket.title, "Body": ticket.body, "Executor": ticket.executor}
    fields |= {"Labels": ", ".join(ticket.labels), "Priority": str(ticket.priority), "Base": ticket.base or ""}
    return {name: Editable(text, escape) for name, text in fields.items()}


def changes(fields: dict[str, Editable], typed: dict[str, str]) -> JsonObject:
    """Return the edit that the person has made, with only the fields whose text they changed."""
    changed: JsonObject = {
        name.lower(): fields[name].read(text) for name, text in typed.items() if text != fields[name].shown
    }
    if "priority" in changed:
        changed["priority"] = whole_number("Priority", changed["priority"].strip() or "0")
    if "labels" in changed:
        before, after = _labels(fields["Labels"].original), _labels(changed.pop("labels"))
        changed["label"] = [label for label in after if label not in before]
        changed["unlabel"] = [label for label in before if label not in after]
    return changed


def _labels(text: str) -> list[str]:
    return [label.strip() for label in re.split(r"[,\n]", text) if label.strip()]


def _numbers(field: str, text: str) -> list[int]:
    return [whole_number(field, word) for word in re.findall(r"[^\s,#]+", text)]


def whole_number(field: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise BideError("invalid_input", f"{field}: {text!r} is not a whole number. Correct it.", field=field) from None
