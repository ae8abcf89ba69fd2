"""The command with which a person goes on with an agent's conversation in its own terminal program.

A sandboxed agent has its conversation in its private home folder. The settings there were within its reach, so the
command takes only the conversation, and runs with the person's own settings and login.
"""

import re
import shlex
from pathlib import Path


def command_for(agent: str, session: str, sandbox_home: Path | None) -> str | None:
    if not re.fullmatch(r"\w[\w-]*", session):
        return None
    usual = {
        "claude": f"claude --resume {session}",
        "codex": f"codex resume {session}",
        "opencode": f"opencode --session {session}",
        "gemini": f"gemini --resume {session}",
    }[agent]
    if sandbox_home is None:
        return usual
    pattern = {
        "claude": f".claude/projects/*/{session}.jsonl",
        "codex": f".codex/sessions/*/*/*/rollout-*{session}.jsonl",
        "opencode": ".local/share/opencode/opencode.db",
        "gemini": f".gemini/tmp/*/chats/session-*{session[:8]}.json*",
    }[agent]
    found = [path for path in sorted(sandbox_home.glob(pattern)) if path.resolve() == path and path.is_file()]
    if not found:
        return None
    file = shlex.quote(str(found[-1]))
    if agent == "codex":
        folder = '"${CODEX_HOME:-$HOME/.codex}"/' + shlex.quote(
            str(found[-1].parent.relative_to(sandbox_home / ".codex"))
        )
        return f"mkdir -p {folder} && cp {file} {folder} && {usual}"
    return {
        "claude": f"claude --resume {file}",
        "opencode": f"OPENCODE_DB={file} {usual}",
        "gemini": f"gemini --session-file {file}",
    }[agent]
