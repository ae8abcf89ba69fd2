"""Starts and stops the process of a ticket's preview, and reads what it says of itself.

The process holds a lock for as long as it lives, so a record that a crash has left is never believed. It ends when its
record is removed, so nothing here has to signal it.
"""

import fcntl
import secrets
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import anyio

from orchestrator.files import locked, replace_text
from orchestrator.folders import Folders
from schemas.work import Preview


class Record:
    def __init__(self, folders: Folders, ticket: int) -> None:
        self._project, self._ticket = folders.project, ticket
        self._file = folders.data / "previews" / f"{ticket}.json"
        self.log = self._file.with_suffix(".log")

    def _beside(self, suffix: str) -> Path:
        return self._file.with_suffix(suffix)

    def read(self) -> Preview | None:
        with suppress(FileNotFoundError):
            return Preview.model_validate_json(self._file.read_bytes())
        return None

    def update(self, **changes: object) -> None:
        if preview := self.read():
            replace_text(self._file, preview.model_copy(update=changes).model_dump_json())

    def _is_alive(self) -> bool:
        with self._beside(".alive").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def current(self) -> Preview | None:
        """Return the preview that is starting or running, or the last one if it failed."""
        preview = self.read()
        return preview if preview and (preview.status == "failed" or self._is_alive()) else None

    async def start(self, attention: str) -> Preview:
        """Start a preview of that review, unless there is one. Its address answers at once, if only to say "wait"."""
        async with locked(self._beside(".lock")):
            preview = self.current()
            if preview and preview.attention == attention and preview.status != "failed":
                return preview
            await self.stop()
            self._file.parent.chmod(0o700)
            with (
                socket.create_server(("127.0.0.1", 0)) as listener,
                self._beside(".alive").open("a") as lock,
                self.log.open("w") as log,
            ):
                fcntl.flock(lock, fcntl.LOCK_EX)
                # Cookies ignore ports, so only a name of its own keeps the web app's session from it.
                url = f"http://{secrets.token_hex(16)}.localhost:{listener.getsockname()[1]}/"
                preview = Preview(ticket=self._ticket, attention=attention, url=url, log=str(self.log))
                replace_text(self._file, preview.model_dump_json())
                command = [sys.executable, "-P", "-m", "orchestrator.previews.hosting", str(self._project)]
                # The shell exits at once, so the preview is nobody's child, and outlives this process.
                await anyio.run_process(
                    ["sh", "-c", '"$@" &', "sh", *command, str(self._ticket), str(listener.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd="/",
                    pass_fds=(listener.fileno(), lock.fileno()),
                    start_new_session=True,
                )
            return preview

    async def stop(self) -> bool:
        """Wait until it has ended, and say whether it was running."""
        was_alive = self._file.parent.exists() and self._is_alive()
        while was_alive and self._is_alive():
            self._file.unlink(missing_ok=True)
            await anyio.sleep(0.05)
        self._file.unlink(missing_ok=True)
        return was_alive
