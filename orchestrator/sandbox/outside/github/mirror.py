"""Serves a sandbox's `git fetch` from a mirror of a remote, which is brought up to date as the user would fetch.

The mirror borrows the project's objects, so it is small, and none of the user's own refs moves.
"""

import hashlib
import re
import subprocess
import time
import zlib
from contextlib import suppress

import anyio

from orchestrator.files import locked, remove_folder
from orchestrator.git_folders import common_folder_of
from orchestrator.sandbox.outside.github.messages import Answer, Request
from orchestrator.workspace.git.commands import Git, users_variables
from orchestrator.workspace.git.remotes import as_the_user
from orchestrator.workspace.location import Location
from schemas import sizes
from schemas.errors import BideError

_EVERY_BRANCH_AND_TAG = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
_MOST_PULL_REQUESTS = 20


class Mirror:
    def __init__(self, location: Location, remote: str) -> None:
        self._checkout, self._remote, self._common = location.checkout, remote, common_folder_of(location.checkout)
        name = hashlib.sha256(f"{self._common}\0{remote}".encode(errors="replace")).hexdigest()[:16]
        self._folder = location.folders.work / "mirrors" / name

    async def serve(self, request: Request, answer: Answer) -> None:
        body, is_the_opening = request.body, request.method == "GET"
        if request.headers.get("content-encoding") == "gzip":
            try:
                body = zlib.decompressobj(wbits=31).decompress(body, sizes.STATE)
            except zlib.error as error:
                raise BideError("invalid_input", f"Git's request cannot be read: {error}") from None
        if "version=2" not in request.headers.get("git-protocol", ""):
            raise BideError("invalid_input", "Use git's usual protocol.version, which is 2.")
        if is_the_opening:
            # Git shows the text of a refusal only here.
            await self._refresh(_EVERY_BRANCH_AND_TAG)
        elif pulls := sorted({int(number) for number in re.findall(rb"ref-prefix refs/pull/(\d{1,9})/", body)}):
            await self._refresh([f"+refs/pull/{it}/*:refs/pull/{it}/*" for it in pulls[:_MOST_PULL_REQUESTS]])
        kind = "advertisement" if is_the_opening else "result"
        command = ["git", "upload-pack", "--stateless-rpc", *["--advertise-refs"] * is_the_opening, str(self._folder)]
        env = users_variables() | {"GIT_PROTOCOL": "version=2"}
        async with await anyio.open_process(command, env=env, cwd="/", stderr=subprocess.DEVNULL) as process:
            assert process.stdin and process.stdout
            answer.begin(200, {"Content-Type": f"application/x-git-upload-pack-{kind}"})
            # At the opening it reads nothing, and may have exited already.
            with suppress(anyio.BrokenResourceError, OSError):
                await process.stdin.send(body)
                await process.stdin.aclose()
            async for data in process.stdout:
                await answer.send(data)

    async def _refresh(self, refspecs: list[str]) -> None:
        """Tickets that ask while a fetch is under way share the next one."""
        asked_at, stamp = time.time(), self._folder / "fetched"
        is_for_all = refspecs == _EVERY_BRANCH_AND_TAG
        async with locked(self._folder.with_suffix(".lock")):
            if is_for_all and stamp.exists() and float(stamp.read_text() or 0) >= asked_at:
                return
            if not stamp.exists():
                await self._make()
            began_at = time.time()
            # The project's own settings may be what says how to log in.
            git = ("--git-dir", str(self._folder), "-c", f"include.path={self._common / 'config'}", "-c", "gc.auto=0")
            options = ("--quiet", "--prune", "--no-tags", "--no-recurse-submodules", "--update-head-ok", "--refmap=")
            try:
                await as_the_user(self._checkout)(*git, "fetch", *options, "--", self._remote, *refspecs)
            except BideError as error:
                # The project may have dropped objects that the mirror had borrowed, so the next try starts afresh.
                stamp.unlink(missing_ok=True)
                raise error.reworded(re.sub(r"://[^/@\s]+@", "://", error.message)) from None
            if is_for_all:
                stamp.write_text(str(began_at))

    async def _make(self) -> None:
        await anyio.to_thread.run_sync(remove_folder, self._folder)
        git = Git(self._checkout)
        usual = await git.maybe("symbolic-ref", "--short", f"refs/remotes/{self._remote}/HEAD") or "/main"
        options = ("--bare", "--template=", f"--object-format={await git('rev-parse', '--show-object-format')}")
        await git("init", "--quiet", *options, f"--initial-branch={usual.partition('/')[2]}", str(self._folder))
        (self._folder / "objects/info/alternates").write_text(f"{self._common / 'objects'}\n")
        if (shallow := self._common / "shallow").exists():
            (self._folder / "shallow").write_bytes(shallow.read_bytes())
