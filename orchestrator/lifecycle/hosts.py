"""A ticket and the host that has its workspace."""

from orchestrator.lifecycle.commands import Claim, Strand
from orchestrator.lifecycle.draft import BIDE, Draft, Stale
from orchestrator.lifecycle.phases import is_runnable
from orchestrator.lifecycle.record import Record, Wait
from schemas.inputs import Recovery


def settle(ticket: Record, claim: Claim) -> None:
    if claim.is_one_of_several and ticket.host not in (None, claim.host):
        raise Stale
    ticket.host = None if claim.setup.workspace_kind == "project" else claim.host


def strand(draft: Draft, command: Strand) -> None:
    ticket = draft.ticket
    if ticket.host != command.host or not is_runnable(ticket):
        raise Stale
    text = (
        f"Its workspace is on {ticket.host}, where no scheduler runs {ticket.spec.executor}. Start one there, "
        f"or move it to another host, without those files: bide retry {ticket.id}"
    )
    draft.raise_signal("blocked", text, cause="host")


def stranding(ticket: Record) -> Wait | None:
    return next((wait for wait in ticket.waits if wait.signal.cause == "host"), None)


def rejoin(draft: Draft) -> None:
    if not (wait := stranding(draft.ticket)):
        raise Stale
    draft.close(wait, "withdrawn", BIDE, f"{draft.ticket.host} is back")


def leave(draft: Draft) -> None:
    """Its commits, and those that it was to merge, are in that host's repository."""
    ticket = draft.ticket
    draft.give(
        Recovery(reason=f"The ticket has been moved. Its workspace was left on {ticket.host}, so it has a new one.")
    )
    ticket.host = ticket.tree = ticket.starts_from = None
    ticket.incoming, ticket.has_run = (), False
