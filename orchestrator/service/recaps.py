"""Tells a new conversation what has happened on its ticket so far, from the ticket's history."""

from orchestrator.store.store import Store
from schemas.events import Event, EventType
from schemas.text import beginning, latest_that_fit

_TOLD: tuple[EventType, ...] = (
    *("said", "asked", "answered", "approved", "rejected", "released"),
    *("allowed", "refused", "reported", "checked", "spawned", "heard", "ended"),
)
_LONGEST_NOTE, _LONGEST_ACTION, _LONGEST_RECAP = 4000, 300, 30_000


async def recap_of(store: Store, ticket: int) -> str:
    notes = [_note(event) for event in await store.reads.history(ticket, 0, _TOLD)]
    lines = latest_that_fit([f"- {note}" for note in notes], _LONGEST_RECAP)
    opening = "An earlier conversation worked on this ticket, and its files are as it left them."
    return "\n".join([opening, "This has already happened, by bide's own record:", *lines, ""]) if lines else opening


def _note(event: Event) -> str:
    if event.type == "allowed":
        return f"ran {beginning(event.text, _LONGEST_ACTION)}"
    text = event.text
    if event.type == "checked" and not event.data.get("passed"):
        text += f"\n{event.data.get('output', '')[-_LONGEST_NOTE // 2 :]}"
    who = f" by {event.by}" if event.type in ("said", "answered", "approved", "rejected", "released") else ""
    return beginning(f"{event.type}{who}: {text}".removesuffix(": "), _LONGEST_NOTE)
