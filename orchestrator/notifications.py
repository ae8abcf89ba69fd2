"""Telling a target, in one message, of all that it has yet to hear."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

import anyio

from orchestrator.config import Target
from schemas.actions import on_one_line
from schemas.values import JsonObject, Value

if TYPE_CHECKING:
    from apprise import Apprise

_MOST_LISTED = 10
_TIME_LIMIT = 30


class Undelivered(Exception):
    """Its message never has the target's URL, which is a secret."""


class Notice(Value):
    ticket: int
    title: str
    kind: str
    """An Attention's, or `notify`."""
    text: str
    attention: str | None = None
    reply: list[str]
    link: str | None


def message(notices: Sequence[Notice]) -> JsonObject:
    first, waits = notices[0], sum(notice.attention is not None for notice in notices)
    counts = [f"{waits} waiting for you"] * bool(waits) + [f"{len(notices) - waits} to know of"] * (
        waits < len(notices)
    )
    title = ", ".join(counts) if len(notices) > 1 else _heading(first)
    room = 1000 if len(notices) == 1 else 200
    parts = [
        [_heading(notice) * (len(notices) > 1), _cut(notice.text, room), *notice.reply[:2], notice.link]
        for notice in notices[:_MOST_LISTED]
    ]
    parts += [[f"And {len(notices) - _MOST_LISTED} more: bide inbox"]] * (len(notices) > _MOST_LISTED)
    body = "\n\n".join("\n".join(filter(None, part)) for part in parts)
    return {"title": f"bide: {title}", "body": body, "notifications": [notice.model_dump() for notice in notices]}


def _heading(notice: Notice) -> str:
    return f"{notice.attention or notice.ticket} {notice.kind}: {_cut(notice.title, 80)}"


def _cut(text: str, room: int) -> str:
    """One line, so that a ticket's text cannot pass for the command to reply."""
    line = "".join(c if c.isprintable() else " " for c in on_one_line(text[: 2 * room]))
    return line if len(line) <= room and len(text) <= 2 * room else f"{line[:room]}…"


async def send(target: Target, content: JsonObject, project: Path) -> None:
    if target.command:
        with tempfile.TemporaryFile() as errors:
            try:
                await _run(target.command, content, project, errors)
            except Undelivered as error:
                errors.seek(0)
                said = _cut(errors.read(1000).decode(errors="replace"), 200)
                raise Undelivered(f"{error} ({said})" if said else str(error)) from None
    elif not await anyio.to_thread.run_sync(_notify, target, content, abandon_on_cancel=True):
        raise Undelivered("the service could not be reached, or refused it")


def service(target: Target) -> "Apprise":
    from apprise import Apprise

    if not (url := target.url or os.environ.get(target.url_env or "")):
        raise Undelivered(f"{target.url_env} is not set where the scheduler runs")
    if not (found := Apprise()).add(url):
        raise Undelivered("Apprise does not know its URL")
    return found


def _notify(target: Target, content: JsonObject) -> bool:
    return bool(service(target).notify(body=content["body"], title=content["title"], body_format="text"))


async def _run(command: Sequence[str], content: JsonObject, project: Path, errors: IO[bytes]) -> None:
    nowhere = subprocess.DEVNULL
    try:
        process = await anyio.open_process(command, cwd=project, stdout=nowhere, stderr=errors, start_new_session=True)
    except OSError as error:
        raise Undelivered(f"{command[0]} cannot be run: {error.strerror}") from None
    assert process.stdin is not None
    try:
        with anyio.move_on_after(_TIME_LIMIT):
            with suppress(anyio.BrokenResourceError):
                await process.stdin.send(json.dumps(content).encode() + b"\n")
            await process.stdin.aclose()
            await process.wait()
    finally:
        if (status := process.returncode) is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        with anyio.CancelScope(shield=True):
            await process.aclose()
    if status != 0:
        raise Undelivered(f"it took over {_TIME_LIMIT} s" if status is None else f"it exited with status {status}")
