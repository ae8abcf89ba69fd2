"""What git says of a ticket's work when a person looks at its review, or comments on its lines."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress

from orchestrator.lifecycle.masking import for_people
from orchestrator.lifecycle.state import TicketState
from orchestrator.project import Project
from orchestrator.workspace.branches import NoBase, tip_of_target
from orchestrator.workspace.diffs import diff_text
from orchestrator.workspace.ownership import owns_folder
from orchestrator.workspace.worktree import Worktree
from schemas.comments import MOST, QuotedComment
from schemas.diffs import FileDiff, read_diff
from schemas.errors import BideError, suggest
from schemas.text.cutting import beginning
from schemas.work import Changes


def _worktree_here(project: Project, ticket: TicketState) -> Worktree | None:
    is_here = ticket.run.worktree is not None and project.store.queue.is_here(ticket.run.host)
    return Worktree.of(project.folders, ticket) if is_here else None


async def hand_edits(project: Project, ticket: TicketState) -> str:
    """Return the diff of what has changed in the worktree since its last turn ended."""
    worktree = _worktree_here(project, ticket)
    # A card must be shown even if git is broken. The turn that comes next will say what is wrong.
    with suppress(BideError):
        if worktree and not ticket.run.turn and owns_folder(ticket, worktree.location) and await worktree.exists():
            edits = await diff_text(worktree, worktree.state.snapshot, await worktree.files())
            return for_people(edits, ticket.secrets)
    return ""


async def lines_of(project: Project, ticket: TicketState, commit: str, path: str) -> list[str] | None:
    """Return the lines of a file in one of the ticket's commits, or None if this host does not have its work."""
    worktree = _worktree_here(project, ticket)
    if worktree is None:
        return None
    content = (await worktree.repository.attempt("cat-file", "blob", f"{commit}:{path}")).stdout
    return content.decode(errors="replace").removesuffix("\n").split("\n") if content else []


async def obstacle(project: Project, ticket: TicketState) -> str:
    """Say why the ticket's work has no branch to be merged into, if that is so."""
    worktree = _worktree_here(project, ticket)
    try:
        if worktree and ticket.lands():
            await tip_of_target(worktree.repository, worktree.state.into)
    except NoBase as error:
        return error.message
    return ""


_LONGEST_CODE = 500


async def quote(
    project: Project, ticket: TicketState, changes: Changes, comments: Sequence[QuotedComment]
) -> tuple[QuotedComment, ...]:
    """Return the comments with their code. If one names no line of the work, none of them is sent."""
    if len(comments) > MOST:
        raise BideError("too_large", f"A review can have {MOST} comments. Put the rest in the note.")
    diff = await project.store.reads.diff(ticket.id)
    whole, since = (read_diff(diff.whole), read_diff(diff.since_review or "")) if diff else ((), ())
    quoted = []
    for comment in comments:
        path = _path_meant(comment.path, [file.path for file in (*whole, *since)])
        comment = comment.model_copy(update={"path": path})
        code = comment.code if comment.code is not None else _code_in((*since, *whole), comment)
        if code is None:
            code = await _code_outside_the_diff(project, ticket, changes, comment)
        shown = None if code is None else beginning(for_people(code, ticket.secrets).rstrip("\r"), _LONGEST_CODE)
        quoted.append(comment.model_copy(update={"code": shown}))
    return tuple(quoted)


def _path_meant(written: str, paths: list[str]) -> str:
    """A path may be copied from the diff with its `b/`, or be only the end of one path."""
    if written in paths:
        return written
    name = _comparable(written.removeprefix("./"))
    names = {path: _comparable(path) for path in paths}
    same = [path for path, other in names.items() if name in (other, f"a/{other}", f"b/{other}")]
    found = same or [path for path, other in names.items() if other.endswith(f"/{name}")]
    if len(found) > 1:
        raise BideError(
            "invalid_answer", f"Nothing was sent, because {written} could be {' or '.join(found)}. Say which."
        )
    if not found:
        advice = suggest(written, paths[:1000]) if paths else "It changes no file."
        raise BideError("invalid_answer", f"Nothing was sent, because the diff has no file {written}. {advice:.500}")
    return found[0]


def _comparable(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _code_in(files: Sequence[FileDiff], comment: QuotedComment) -> str | None:
    lines = (line for file in files if file.path == comment.path for hunk in file.hunks for line in hunk.lines)
    if not comment.removed:
        return next((line.text for line in lines if line.new == comment.line), None)
    texts = {line.text for line in lines if line.mark == "-" and line.old == comment.line}
    if len(texts) > 1:
        raise BideError(
            "invalid_answer",
            f"Nothing was sent, because {comment.place()} is one line in the latest changes and another in the whole "
            "diff. Quote the line in the note instead.",
        )
    return next(iter(texts), None)


async def _code_outside_the_diff(
    project: Project, ticket: TicketState, changes: Changes, comment: QuotedComment
) -> str | None:
    """Return None on a host that does not have the work."""
    lines = [] if comment.removed else await lines_of(project, ticket, changes.snapshot, comment.path)
    if lines is None:
        return None
    if comment.line > len(lines):
        raise BideError(
            "invalid_answer",
            f"Nothing was sent, because there is no {comment.place()}. Give a line's number as it is now, "
            "or for a removed line, its old number after a minus.",
        )
    return lines[comment.line - 1]
