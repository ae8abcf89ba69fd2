"""The tools with which a model reads, edits and runs commands in the workspace.

Each call is put to the gate as an action, and then runs with the arguments that the gate returns.
"""

import json
import shutil
from abc import abstractmethod
from datetime import timedelta
from itertools import islice
from pathlib import Path
from weakref import WeakKeyDictionary

import anyio
from pydantic import Field

from executors.agents.tools import Tool
from executors.interpreter import BARE_PYTHON
from executors.protocol import Process, Turn
from executors.sandbox import Needs
from schemas import sizes
from schemas.actions import Action, unified_diff
from schemas.errors import BideError
from schemas.text.cutting import beginning, ending
from schemas.text.durations import roughly
from schemas.values import JsonObject, parse

RESULT_LIMIT = 30_000
"""How many characters of a long result the model is shown."""
_KEEPER, _SECONDS_TO_SEE_IT_START = Path(__file__).with_name("keeper.py"), 1
_keepers = WeakKeyDictionary[Turn, Process]()
"""The process that runs the commands of each turn that has left one in the background."""
_SUCCESS = "Exit status 0"
_NOT_SEARCHED = (".git", ".bide", ".venv", "node_modules", "__pycache__")


class WorkTool(Tool):
    """A tool that goes through the gate. Its methods raise BideError, OSError or ValueError for a model's mistake."""

    @abstractmethod
    def action(self, turn: Turn) -> Action: ...

    @abstractmethod
    async def run(self, turn: Turn, timeout: timedelta) -> str: ...

    def with_args(self, args: JsonObject) -> "WorkTool":
        """Return a copy of the call with the arguments that the gate approved."""
        return parse(type(self), self.model_dump() | args, self.name)


def _resolve_in_workspace(workspace: Path, path: str) -> Path:
    """Resolve a path, following links. Raise BideError if it leads out of the workspace."""
    resolved = (workspace / path).resolve()
    if not resolved.is_relative_to(workspace.resolve()):
        raise BideError("invalid_input", f"{path} is outside the workspace. File tools stay inside it.")
    return resolved


def _resolve_to_read(turn: Turn, path: str) -> Path:
    resolved = (turn.workspace / path).resolve()
    is_attached = resolved.is_relative_to(turn.attachments_folder.resolve())
    return resolved if is_attached else _resolve_in_workspace(turn.workspace, path)


def _read_text(file: Path) -> str:
    if not file.is_file() or file.stat().st_size > sizes.TEXT:
        raise BideError("invalid_input", f"{file.name} is not a file of up to 2 MB. Use the shell.")
    return file.read_bytes().decode()


class Read(WorkTool):
    """Read a text file, or list a folder."""

    name = "read"
    path: str
    start: int = Field(1, ge=1, description="The first line.")
    lines: int = Field(2000, ge=1)

    def action(self, turn: Turn) -> Action:
        _resolve_to_read(turn, self.path)
        return Action(tool="read", args={"path": self.path})

    async def run(self, turn: Turn, timeout: timedelta) -> str:
        path = _resolve_to_read(turn, self.path)
        if path.is_dir():
            entries = islice(path.iterdir(), 2000)
            return "\n".join(sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in entries))
        lines = _read_text(path).splitlines(keepends=True)
        end = self.start - 1 + self.lines
        text = "".join(lines[self.start - 1 : end])
        if end < len(lines):
            text += f"[It has {len(lines)} lines.]"
        return text


class Search(WorkTool):
    """Find the lines that match an extended regular expression."""

    name = "search"
    pattern: str
    path: str = "."

    def action(self, turn: Turn) -> Action:
        _resolve_to_read(turn, self.path)
        return Action(tool="read", args={"path": self.path, "pattern": self.pattern})

    async def run(self, turn: Turn, timeout: timedelta) -> str:
        path = _resolve_to_read(turn, self.path)
        if path.is_relative_to(turn.workspace.resolve()):
            path = path.relative_to(turn.workspace.resolve())
        skipped = [f"--exclude-dir={name}" for name in _NOT_SEARCHED]
        output, _ = await _run_command(turn, ["grep", "-rnIHE", *skipped, "-e", self.pattern, "--", str(path)], timeout)
        return output or "Nothing matches."


class Edit(WorkTool):
    """Replace one piece of a file. With no `old`, make a new file."""

    name = "edit"
    path: str
    old: str = Field("", description="Text that is in the file exactly once.")
    new: str
    overwrite: bool = Field(False, description="With no `old`: replace all of a file that exists.")

    def _change(self, workspace: Path) -> tuple[Path, str | None, str]:
        """Return the file, its text now (None if it does not exist), and its text after the edit."""
        file = _resolve_in_workspace(workspace, self.path)
        before = _read_text(file) if self.old or file.exists() else None
        if not self.old and before and before != self.new and not self.overwrite:
            raise BideError("invalid_input", f"{self.path} exists. Give `old` to change a piece, or set `overwrite`.")
        if not self.old:
            return file, before, self.new
        assert before is not None
        count = before.count(self.old)
        if count != 1:
            raise BideError("invalid_input", f"`old` is in {self.path} {count} times, and must be there once.")
        return file, before, before.replace(self.old, self.new)

    def action(self, turn: Turn) -> Action:
        _, before, after = self._change(turn.workspace)
        return Action(tool="edit", args={"path": self.path}, diff=unified_diff(self.path, before, after))

    async def run(self, turn: Turn, timeout: timedelta) -> str:
        file, _, after = self._change(turn.workspace)
        # A child process writes the file, because a sandbox confines only child processes.
        write = ["/bin/sh", "-c", 'mkdir -p -- "$1" && cat > "$2"', "sh", str(file.parent), str(file)]
        output, status = await _run_command(turn, write, timeout, after.encode())
        return f"Wrote {self.path}." if status == _SUCCESS else f"Error: {output}\n[{status}]"


class Shell(WorkTool):
    """Run a shell command in the workspace. What it leaves running is ended with it, unless `background` is set."""

    name = "shell"
    command: str
    description: str = Field("", description="Optional: what it is for, in a few words, for a person who is asked.")
    background: bool = Field(False, description="For a server: leave it running until this turn ends.")

    def action(self, turn: Turn) -> Action:
        args = {"command": self.command} | ({"background": True} if self.background else {})
        return Action(tool="shell", args=args, description=self.description or None)

    async def run(self, turn: Turn, timeout: timedelta) -> str:
        command = [shutil.which("bash") or "sh", "-c", self.command]
        if self.background or turn in _keepers:
            output, status = await _run_in_the_keeper(turn, command, timeout, self.background)
        else:
            output, status = await _run_command(turn, command, timeout)
        return f"{output}\n[{status}]".lstrip()


async def _run_in_the_keeper(turn: Turn, command: list[str], timeout: timedelta, stays: bool) -> tuple[str, str]:
    if turn not in _keepers:
        needs = Needs(programs=(BARE_PYTHON,), read=(_KEEPER,))
        _keepers[turn] = await turn.start_process([str(BARE_PYTHON), "-I", "-S", str(_KEEPER)], piped=True, needs=needs)
    seconds = _SECONDS_TO_SEE_IT_START if stays else timeout.total_seconds()
    request = {"command": command, "seconds": seconds, "stays": stays, "most_bytes": 2 * RESULT_LIMIT}
    _keepers[turn].stdin.write(f"{json.dumps(request)}\n".encode())
    line = await _keepers[turn].stdout.readline()
    if not line:
        del _keepers[turn]
        return "", "It has ended all that was running in the background"
    ran = json.loads(line)
    status = f"Exit status {ran['status']}"
    if ran["status"] is None:
        status = f"It is running, and prints to {ran['log']}" if stays else _ended_after(timeout)
    output = truncate(ran["output"].rstrip(), ran["left_out"])
    return f"{output}\n{turn.explain_sandbox(output)}".rstrip(), status


def _ended_after(timeout: timedelta) -> str:
    return f"Ended after {roughly(timeout)}, and may have taken effect"


async def _run_command(turn: Turn, command: list[str], timeout: timedelta, stdin: bytes = b"") -> tuple[str, str]:
    """Run a command with `stdin` as its input. Return what it printed, and words that say how it ended."""
    process = await turn.start_process(["/bin/sh", "-c", 'exec "$@" 2>&1', "sh", *command], piped=True)
    process.stdin.write(stdin)
    process.stdin.close()
    kept, left_out = b"", 0
    status = _ended_after(timeout)
    with anyio.move_on_after(timeout.total_seconds()):
        while data := await process.stdout.read(65536):
            kept += data
            excess = len(kept) - 4 * RESULT_LIMIT
            if excess > 0:
                kept, left_out = kept[: 2 * RESULT_LIMIT] + kept[-2 * RESULT_LIMIT :], left_out + excess
            await turn.progress("")
            await anyio.lowlevel.checkpoint()
        status = f"Exit status {await process.wait()}"
    await process.end()
    output = truncate(kept.decode(errors="replace").rstrip(), left_out)
    return f"{output}\n{turn.explain_sandbox(output)}".rstrip(), status


def truncate(text: str, left_out: int = 0, limit: int = RESULT_LIMIT) -> str:
    """Cut the middle out of a long text. `left_out` is how much the caller has already cut from it."""
    if len(text) <= limit + 500:
        return text
    head, tail = beginning(text, limit // 2), ending(text, limit // 2)
    return f"{head}\n[{len(text) - limit + left_out:,} characters are left out]\n{tail}"


WORK_TOOLS: dict[str, type[WorkTool]] = {tool.name: tool for tool in (Read, Search, Edit, Shell)}
