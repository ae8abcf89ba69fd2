"""Delivers a message to one target, by running its command or through Apprise."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

import anyio

from executors.protocol import LaunchError, Locate
from orchestrator.config.settings import Settings, Target
from orchestrator.processes.reaper import end_helper
from orchestrator.setup.rehearsal import Finding
from orchestrator.sources.cards import inert
from orchestrator.sources.notifications.wording import Notice, digest_message, message, shortened
from schemas.digest import Digest
from schemas.values import JsonObject

if TYPE_CHECKING:
    from apprise import Apprise

_TIME_LIMIT = 30


class Undelivered(Exception):
    """The target could not be told. The message never has its URL, which is a secret."""


async def send(target: Target, news: Sequence[Notice] | Digest, project: Path) -> None:
    if target.command:
        content = digest_message(news) if isinstance(news, Digest) else message(news)
        with tempfile.TemporaryFile() as errors:
            try:
                await _run(target.command, content, project, errors)
            except Undelivered as error:
                errors.seek(0)
                said = shortened(errors.read(1000).decode(errors="replace"), 200)
                raise Undelivered(f"{error} ({said})" if said else str(error)) from None
    elif not await anyio.to_thread.run_sync(_notify, target, news, abandon_on_cancel=True):
        raise Undelivered("the service could not be reached, or refused it")


def apprise_for(target: Target) -> "Apprise":
    from apprise import Apprise

    url = target.url or os.environ.get(target.url_env or "")
    if not url:
        raise Undelivered(f"{target.url_env} is not set where the scheduler runs")
    found = Apprise()
    if not found.add(url):
        raise Undelivered("Apprise does not know its URL")
    return found


def _notify(target: Target, news: Sequence[Notice] | Digest) -> bool:
    apprise = apprise_for(target)
    room = min(service.body_maxlen for service in apprise)
    if isinstance(news, Digest):
        content = digest_message(news, room, inert)
    else:
        harmless = [it.model_copy(update={"title": inert(it.title), "text": inert(it.text)}) for it in news]
        content = message(harmless, room)
    return bool(apprise.notify(body=content["body"], title=content["title"], body_format="text"))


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
        status = process.returncode
        await end_helper(process)
    if status != 0:
        raise Undelivered(f"it took over {_TIME_LIMIT} s" if status is None else f"it exited with status {status}")


def check_targets(settings: Settings, locate: Locate) -> Iterator[Finding]:
    for name, target in settings.notify.items():
        try:
            if target.command:
                locate(target.command)
            else:
                apprise_for(target)
            yield Finding(f"notify {name}", "ok", "It is well formed. Nothing was sent.")
        except (LaunchError, Undelivered) as error:
            yield Finding(f"notify {name}", "problem", str(error))
