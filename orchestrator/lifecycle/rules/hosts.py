"""A ticket whose workspace is on one of several hosts, and what happens when that host goes away."""

from orchestrator.lifecycle.commands import Claim, HostLost
from orchestrator.lifecycle.draft import Draft, Stale
from orchestrator.lifecycle.phases import is_runnable
from orchestrator.lifecycle.state import TicketState, Wait
from schemas.actors import BIDE
from schemas.inputs import RecoveryNote


def assign_host(ticket: TicketState, claim: Claim) -> None:
    """Tie the ticket to the host that claims it, if it has a workspace of its own."""
    if claim.has_other_hosts and ticket.run.host not in (None, claim.host):
        raise Stale
    ticket.run.host = None if claim.setup.workspace_kind == "project" else claim.host


def host_lost(draft: Draft, command: HostLost) -> None:
    ticket = draft.ticket
    if ticket.run.host != command.host or not is_runnable(ticket):
        raise Stale
    text = (
        f"Its workspace is on {ticket.run.host}, where no scheduler runs {ticket.spec.executor}. Start one there, "
        "or retry the ticket, which moves it to another host without those files."
    )
    draft.raise_signal("blocked", text, cause="host")


def wait_for_host(ticket: TicketState) -> Wait | None:
    """Return the open wait that says that the ticket's host is lost, if there is one."""
    return next((wait for wait in ticket.pending.waits if wait.signal.cause == "host"), None)


def host_returned(draft: Draft) -> None:
    wait = wait_for_host(draft.ticket)
    if wait is None:
        raise Stale
    draft.close(wait, "withdrawn", BIDE, f"{draft.ticket.run.host} is back")


def leave_host(draft: Draft) -> None:
    """Free the ticket to run anywhere. It forgets its commits, since only the lost host's repository has them."""
    run, relatives = draft.ticket.run, draft.ticket.relatives
    reason = f"The ticket has been moved. Its workspace was left on {run.host}, so it has a new one."
    draft.give(RecoveryNote(reason=reason))
    run.host = run.worktree = relatives.starts_from = None
    relatives.incoming, run.has_run = (), False
