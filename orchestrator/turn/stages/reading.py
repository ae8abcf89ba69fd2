"""The turns of a ticket that plans or answers a question, in a workspace of which nothing is kept."""

import anyio

from executors.protocol import ProtocolError
from orchestrator.lifecycle.commands import CutShort
from orchestrator.lifecycle.rules.limits import limits_of_the_tree
from orchestrator.lifecycle.rules.relatives import require_room_for_children
from orchestrator.lifecycle.state import Proposal
from orchestrator.turn.running import RunningTurn
from orchestrator.turn.stages.stacking import foundation_of, require_incoming
from orchestrator.turn.stages.starting import start_of
from orchestrator.workspace.generated import Preparation
from orchestrator.workspace.git.merges import merge
from orchestrator.workspace.pruning import remove_workspace
from orchestrator.workspace.worktree import Worktree
from schemas import sizes
from schemas.plans import Plan
from schemas.reports import Planned, Ready, Report
from schemas.values import parse


async def open_a_worktree_to_read(turn: RunningTurn) -> None:
    """One that is left from a turn that stopped to ask something is used again."""
    place, ticket = turn.workplace, turn.ticket
    usual_base = turn.project.config.current().base_of(ticket.spec.repo)
    _, commit = await start_of(turn, usual_base)
    commit = await _with_its_dependencies(turn, await foundation_of(turn, commit))
    worktree = turn.worktree_to_read = Worktree.for_a_trial(place.location, commit, place.sandbox is not None)
    if not await worktree.exists():
        Preparation(place.location).forget()
        await worktree.create()


async def _with_its_dependencies(turn: RunningTurn, commit: str) -> str:
    """Return a commit that has their work too. A conflict's markers stay, since these files are only read."""
    scratch = Worktree.for_a_trial(turn.workplace.location, commit, turn.workplace.sandbox is not None)
    await require_incoming(turn, scratch.repository)
    for other in turn.ticket.relatives.incoming:
        if not await scratch.repository.is_ancestor(other, commit):
            merged = await merge(scratch.repository, commit, other)
            commit = await scratch.commit(merged.files, [commit, other], f"The work before ticket {turn.ticket.id}")
    return commit


async def throw_away(turn: RunningTurn) -> CutShort | None:
    """An agent's conversation stays. The report counts only once the files have gone, since work may follow."""
    try:
        await anyio.to_thread.run_sync(remove_workspace, turn.workplace.location, True)
    except OSError as error:
        return CutShort("broke", f"Its workspace could not be removed. {error}. Correct that, then resume the ticket.")
    return None


async def proposal_in(turn: RunningTurn, report: Report | None) -> Proposal:
    """An executor that knows nothing of plans reports its text as ready, and that is taken as the plan."""
    ticket = turn.ticket
    if ticket.spec.mode != "plan":
        raise ProtocolError(f"The executor reported a plan, but the ticket's mode is {ticket.spec.mode}.")
    if isinstance(report, Ready):
        plan = parse(Plan, {"text": report.result if isinstance(report.result, str) else report.summary}, "The plan")
    else:
        assert isinstance(report, Planned)
        plan = Plan(text=report.text, tickets=report.tickets)
    sizes.check_size(plan.model_dump(), "The plan", sizes.TEXT)
    require_room_for_children(ticket, limits_of_the_tree(ticket, turn.allowance.limits), len(plan.tickets))
    elsewhere = await turn.writer.from_the_store(turn.project.executors_elsewhere())
    return turn.project.config.current().proposal_of(plan, ticket.spec, turn.executor.sandbox is not None, elsewhere)
