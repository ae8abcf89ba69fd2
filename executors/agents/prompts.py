"""Puts a ticket and its inputs into words for a model."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, assert_never

from executors.protocol import Turn
from schemas.actions import Action
from schemas.attachments import image_type
from schemas.inputs import Decision, FormAnswer, Input, Message, RecoveryNote, Refusal, Result
from schemas.text.cutting import beginning, latest_that_fit

GO_ON = "Go on with the ticket."
EMPTY_REPLY = "Your last reply was empty. Go on with the ticket, or if the work is done, call the report tool."
CUT_OFF_REPLY = "Your last reply broke off. Go on in smaller steps, or if the work is done, call the report tool."
MOST_NUDGES = 3
"""How often in one turn a model is told one of those two things before the turn fails."""
OUTGROWN = "The conversation has outgrown the model's context."
TOO_LONG_EVEN_AFRESH = "Even a fresh conversation is too long for the model. Use a larger one, or a shorter ticket."
_RULES = """\
You are working on a ticket for bide, an orchestrator. Work in the current folder. Nobody is watching, so a question \
in your prose reaches nobody: to ask, call the ask_person tool. When the work is done, or you cannot go on, call the \
report tool. bide then runs the checks and has the work reviewed. Do not merge or push it yourself."""
_SANDBOX = """\
You are in a sandbox, so run whatever you need. You can write this folder, $TMPDIR and a private home folder, and \
commit on your own branch. The user's other files and credentials are hidden. The network is reached only through the \
proxy in $HTTPS_PROXY: a new host may wait for a person, and a 403 from the proxy means that it was refused. If the \
project is on GitHub, gh and git fetch can read it, and a write with gh may wait for a person. Do not try to get \
around any of this. If you need more, say so in your report: a person can add it to the sandbox's read, write, \
network or env key in bide.toml."""
_OF_EACH_MODE = {
    "work": "",
    "plan": "This ticket asks for a plan first. Read the code, and do not do the work yet: whatever you change here is "
    "thrown away, and no dependencies are installed. End by calling the plan tool, in place of report.",
    "ask": "This ticket is a question about the code. Read it, and give your whole answer as the summary of your "
    "report, in Markdown. Whatever you change here is thrown away, and no dependencies are installed.",
}
_ATTACHED = "These files are attached. You may read them, and they are not part of your work:"
_LONGEST_NOTE = 4000
LONGEST_RECAP = 60_000


def opening(turn: Turn, instructions: str) -> str:
    """Return the first prompt of a conversation: bide's rules, the executor's instructions and the ticket."""
    ticket = turn.ticket
    data = join(
        f"## {name}\n{value}" if isinstance(value, str) and "\n" in value else f"{name}: {_json(value)}"
        for name, value in ticket.data.items()
    )
    return join(
        [
            _RULES,
            _SANDBOX if turn.sandboxed else "",
            _OF_EACH_MODE[ticket.mode],
            instructions,
            f"# Ticket {ticket.id}: {ticket.title}",
            ticket.body,
            data,
            f"## The approved plan, of which this ticket may be one part\n{ticket.plan}" if ticket.plan else "",
            _attached(ticket.attachments),
        ]
    )


def _attached(paths: Sequence[str]) -> str:
    return "\n".join([_ATTACHED, *paths]) if paths else ""


def join(parts: Iterable[str]) -> str:
    """Join the parts as paragraphs, leaving out the blank ones."""
    return "\n\n".join(part for part in parts if part.strip())


def describe(item: Input) -> str:
    """Describe an input as a fact and not as an instruction, so that the same words can be used in a recap."""
    match item:
        case Message() if item.attachments:
            words = describe(item.model_copy(update={"attachments": []})) if item.text else ""
            return join([words, _attached(item.attachments)])
        case Message(human=True):
            return f"{item.by} wrote: {item.text}" if item.text else f"{item.by} let the ticket go on."
        case Message():
            return f"A program ({item.by}), not a person, sent this: {item.text}"
        case FormAnswer():
            return f"Your question was answered: {_json(item.values)}"
        case Decision(action=Action(during=str() as during) as action):
            note = f"\nTheir note: {item.note}" if item.note else ""
            decided = "allowed" if item.approved else "rejected"
            return f"A person {decided} the {action.as_a_connection()} that this tried to make: {during}{note}"
        case Decision(plan=str()):
            note = f"\nTheir note: {item.note}" if item.note else ""
            if not item.approved:
                return f"A person sent your plan back, and wants another.{note}"
            fresh = "Planning is over, and the workspace is a fresh one in which to do the work."
            return f"Your plan was approved as follows, with any edits. {fresh}\n\n{item.plan}\n{note}"
        case Decision():
            what = f"this call: {describe_call(item.action)}" if item.action else "your work, and wants changes."
            note = f"\nTheir note: {item.note}" if item.note else ""
            return f"A person {'approved' if item.approved else 'rejected'} {what}{note}"
        case Refusal():
            return f"bide refused that: {item.reason}"
        case Result():
            work = f" Its work is on the branch {item.branch}." if item.branch else ""
            return (
                f"Ticket {item.ticket}, a {item.type} of yours, is {item.phase}.{work} Its result: {_json(item.result)}"
            )
        case RecoveryNote():
            return f"{item.reason} Check how far you had got."
        case _:
            assert_never(item)


def describe_call(action: Action) -> str:
    return f"{action.tool} {_json(action.args)}"


def recap(notes: Sequence[str], characters: int = LONGEST_RECAP) -> str:
    """List as many of the latest notes as fit, oldest first. The last is the most likely to matter whole."""
    lines = [f"- {beginning(note, min(_LONGEST_NOTE, characters // 4))}" for note in notes[:-1]]
    lines += [f"- {beginning(note, characters // 2)}" for note in notes[-1:]]
    kept = latest_that_fit(lines, characters)
    return "\n".join(["This has already happened, by bide's own record:", *kept]) if kept else ""


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


_LARGEST, _MOST_IN_A_PROMPT = 3_750_000, 9_000_000
"""In bytes. Providers refuse an image that is over 5 MB in base64. The model still has the path of a larger one."""


@dataclass(frozen=True)
class Image:
    path: Path
    media_type: str
    content: bytes


def images_named_in(prompt: str, attachments_folder: Path) -> list[Image]:
    """A prompt names an attachment by its path, on a line of its own."""
    images, room, lines = [], _MOST_IN_A_PROMPT, set(prompt.split("\n"))
    for path in sorted(attachments_folder.glob("*")):
        if str(path) in lines and path.stat().st_size <= min(_LARGEST, room):
            content = path.read_bytes()
            if media_type := image_type(content):
                images.append(Image(path, media_type, content))
                room -= len(content)
    return images
