"""The tools that a model works with. Each is an action first, and runs with the arguments that the gate returns."""

import shutil
from abc import abstractmethod
from datetime import timedelta
from itertools import islice
from pathlib import Path

import anyio
from pydantic import Field

from executors.agents.tools import Tool
from executors.protocol import Turn
from schemas import sizes
from schemas.actions import Action, unified_diff
from schemas.durations import roughly
from schemas.errors import BideError
from schemas.values import JsonObject

CAP = 30_000
"""Characters of one result."""
_SUCCESS = "Exit status 0"
_NOT_SEARCHED = (".git", ".bide", ".venv", "node_modules", "__pycache__")


class WorkTool(Tool):
    """Its methods raise BideError, OSError or ValueError for what the model has got wrong."""

    @abstractmethod
    def action(self, workspace: Path) -> Action: ...

    @abstractmethod
    async def run(self, turn: Turn, timeout: timedelta) -> str: ...

    def approved(self, args: JsonObject) -> "WorkTool":
        return self.model_copy(update=args)


def _inside(workspace: Path, path: str) -> Path:
    resolved = (workspace / path).resolve()
    if not resolved.is_relative_to(workspace.resolve()):
        raise BideError("invalid_input", f"{path} is outside the workspace. File tools stay inside it.")
    return resolved


def _text_of(file: Path) -> str:
    if not file.is_file() or file.stat().st_size > sizes.TEXT:
        raise BideError("invalid_input", f"{file.name} is not a file of up to 2 MB. Use the shell.")
    return file.read_bytes().decode()


class Read(WorkTool):
    """Read a text file, or list a folder."""

    name = "read"
    path: str
    start: int = Field(1, ge=1, description="The first line.")
    lines: int = Field(2000, ge=1)

    def action(self, workspace: Path) -> Action:
        _inside(workspace, self.path)
        return Action(tool="read", args={"path": self.path})

    async def run(self, turn: Turn, timeout: timedelta) -> str:
        path = _inside(turn.workspace, self.path)
        if path.is_dir():
            return "\n".join(sorted(entry.name + "/" * entry.is_dir() for entry in islice(path.iterdir(), 2000)))
        lines = _text_of(path).splitlines(keepends=True)
        end = self.start - 1 + self.lines
        return "".join(lines[self.start - 1 : end]) + (f"[It has {len(lines)} lines.]" if end < len(lines) else "")


class Search(WorkTool):
    """Find the lines that match an extended regular expression."""

    name = "search"
    pattern: str
    path: str = "."

    def action(self, workspace: Path) -> Action:
        _inside(workspace, self.path)
        return Action(tool="read", args={"path": self.path, "pattern": self.pattern})

    async def run(self, turn: Turn, timeout: timedelta) -> str:
        path = _inside(turn.workspace, self.path).relative_to(turn.workspace.resolve())
        skipped = [f"--exclude-dir={name}" for name in _NOT_SEARCHED]
        output, _ = await _output(turn, ["grep", "-rnIHE", *skipped, "-e", self.pattern, "--", str(path)], timeout)
        return output or "Nothing matches."


class Edit(WorkTool):
    """Replace one piece of a file. With no `old`, write the whole file, making it if need be."""

    name = "edit"
    path: str
    old: str = Field("", description="Text that is in the file exactly once.")
    new: str

    def _change(self, workspace: Path) -> tuple[Path, str | None, str]:
        file = _inside(workspace, self.path)
        before = _text_of(file) if self.old or file.exists() else None
        if not self.old:
            return file, before, self.new
        assert before is not None
        if (count := before.count(self.old)) != 1:
            raise BideError("invalid_input", f"`old` is in {self.path} {count} times, and must be there once.")
        return file, before, before.replace(self.old, self.new)

    def action(self, workspace: Path) -> Action:
        _, before, after = self._change(workspace)
        return Action(tool="edit", args={"path": self.path}, diff=unified_diff(self.path, before, after))

    async def run(self, turn: Turn, timeout: timedelta) -> str:
        file, _, after = self._change(turn.workspace)
        # By a process, so that the sandbox, if there is one, has the last word.
        write = ["/bin/sh", "-c", 'mkdir -p -- "$1" && cat > "$2"', "sh", str(file.parent), str(file)]
        output, status = await _output(turn, write, timeout, after.encode())
        return f"Wrote {self.path}." if status == _SUCCESS else f"Error: {output}\n[{status}]"


class Shell(WorkTool):
    """Run a shell command in the workspace. What it leaves running in the background is ended with it."""

    name = "shell"
    command: str
    description: str = Field("", description="Optional: what it is for, in a few words, for a person who is asked.")

    def action(self, workspace: Path) -> Action:
        return Action(tool="shell", args={"command": self.command}, description=self.description or None)

    async def run(self, turn: Turn, timeout: timedelta) -> str:
        output, status = await _output(turn, [shutil.which("bash") or "sh", "-c", self.command], timeout)
        return f"{output}\n[{status}]".lstrip()


async def _output(turn: Turn, command: list[str], timeout: timedelta, given: bytes = b"") -> tuple[str, str]:
    """Run a command with `given` as its input. Returns what it printed, and how it ended."""
    process = await turn.start_process(["/bin/sh", "-c", 'exec "$@" 2>&1', "sh", *command], piped=True)
    process.stdin.write(given)
    process.stdin.close()
    kept, left_out = b"", 0
    status = f"Ended after {roughly(timeout)}, and may have taken effect"
    with anyio.move_on_after(timeout.total_seconds()):
        while data := await process.stdout.read(65536):
            kept += data
            if (over := len(kept) - 4 * CAP) > 0:
                kept, left_out = kept[: 2 * CAP] + kept[-2 * CAP :], left_out + over
            await turn.progress("")
            await anyio.lowlevel.checkpoint()
        status = f"Exit status {await process.wait()}"
    await process.end()
    output = capped(kept.decode(errors="replace").rstrip(), left_out)
    return f"{output}\n{turn.explain_sandbox(output)}".rstrip(), status


def capped(text: str, left_out: int = 0) -> str:
    if len(text) <= CAP + 500:
        return text
    return f"{text[: CAP // 2]}\n[{len(text) - CAP + left_out:,} characters are left out]\n{text[-CAP // 2 :]}"


WORK_TOOLS: dict[str, type[WorkTool]] = {tool.name: tool for tool in (Read, Search, Edit, Shell)}
