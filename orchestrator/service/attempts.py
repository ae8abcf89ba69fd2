"""Several attempts at one task: which to make, and how they compare."""

from collections.abc import Sequence

from orchestrator.config.config import Config
from orchestrator.lifecycle.masking import for_people
from orchestrator.lifecycle.state import TicketState
from orchestrator.lifecycle.view import view
from orchestrator.project import Project
from schemas.errors import BideError
from schemas.tickets import Attempt, NewTicket
from schemas.values import JsonObject
from schemas.work import Evidence

MOST = 10


def variants(executors: Sequence[str], models: Sequence[str], times: int) -> list[JsonObject]:
    """Return the executor and the model of each attempt. One that is given only once is for all of them."""
    count = max(len(executors), len(models), 1)
    if {len(executors), len(models)} - {0, 1, count}:
        raise BideError("invalid_input", "Give one model for each executor, in the same order, or one for them all.")
    if not 0 < count * times <= MOST:
        raise BideError("invalid_input", f"That would be {count * times} attempts. Ask for between 1 and {MOST}.")

    def nth(names: Sequence[str], index: int) -> str | None:
        return names[index % len(names)] if names else None

    return [{"executor": nth(executors, it), "model": nth(models, it)} for it in range(count) for _ in range(times)]


def require_workspaces_of_their_own(config: Config, specs: Sequence[NewTicket]) -> None:
    for spec in specs if len(specs) > 1 else ():
        executor = config.executors.get(spec.executor)
        if executor and executor.workspace == "project" and spec.mode != "ask":
            cause = (
                f"The executor {spec.executor} works in the project itself, so its attempt could not be thrown away."
            )
            raise BideError("invalid_input", f'{cause} Give it workspace = "worktree".')


async def compare(project: Project, number: int) -> list[Attempt]:
    reads = project.store.reads
    numbers = (await reads.ticket(number)).relatives.attempts
    if not numbers:
        message = f"Ticket {number} is the only attempt at its task, so there is nothing to compare."
        raise BideError("invalid_input", message, remedy="show", ticket=number)
    return [await _describe(project, ticket) for ticket in await reads.some(numbers)]


async def _describe(project: Project, ticket: TicketState) -> Attempt:
    shown, work = view(ticket), for_people(ticket.run.work, ticket.secrets)
    offer = next((attention for attention in shown.attentions if attention.attempts), None)
    changes = work.changes if work else None
    diff = await project.store.reads.diff(ticket.id) if changes else None
    return Attempt(
        ticket=ticket.id,
        executor=shown.executor,
        model=shown.model,
        phase=shown.phase,
        attention=offer.id if offer else None,
        summary=offer.prompt if offer and offer.plan else shown.summary,
        evidence=Evidence.of(work, ticket.relatives.conflicts_with) if work else None,
        files=len(changes.paths) if changes else None,
        lines=changes.lines if changes else None,
        cost=shown.usage.cost,
        usage=shown.usage,
        work=work,
        diff=diff.whole if diff else "",
    )
