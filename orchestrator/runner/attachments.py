"""Puts a ticket's attachments where its executor can read them, which is outside its workspace and so in no diff."""

from pathlib import Path

import anyio

from orchestrator.lifecycle.state import TicketState
from orchestrator.store.store import Store
from schemas.inputs import Input, Message


async def write_out(store: Store, ticket: TicketState, folder: Path) -> None:
    """Write those that this host does not have yet."""
    for attachment in ticket.attachments:
        if not (folder / attachment.name).exists():
            content = await store.reads.attached_file(attachment.digest)
            await anyio.to_thread.run_sync(_write, folder / attachment.name, content)


def _write(file: Path, content: bytes) -> None:
    # No attachment's name starts with a dot.
    draft = file.with_name(".draft")
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.unlink(missing_ok=True)
    draft.write_bytes(content)
    draft.chmod(0o444)
    draft.replace(file)


def with_paths(inputs: list[Input], folder: Path) -> list[Input]:
    """Return the inputs with the path of each attachment in place of its name."""
    return [
        item.model_copy(update={"attachments": [str(folder / name) for name in item.attachments]})
        if isinstance(item, Message) and item.attachments
        else item
        for item in inputs
    ]
