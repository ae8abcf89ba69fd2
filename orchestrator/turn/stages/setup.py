"""The first step of a turn, which sees that its workspace is there, in order and prepared."""

from orchestrator.files import locked
from orchestrator.lifecycle.commands import SetWorktree
from orchestrator.sandbox.backends.choosing import try_sandbox
from orchestrator.turn.place.preparing import prepare_once
from orchestrator.turn.running import RunningTurn
from orchestrator.turn.stages.reading import open_a_worktree_to_read
from orchestrator.turn.stages.stacking import foundation_of, rebuild, require_incoming
from orchestrator.turn.stages.starting import start_again_after_a_merge, start_of
from orchestrator.workspace import ownership, staging
from orchestrator.workspace.branches import plan_worktree, require_folder, tip_of_target
from orchestrator.workspace.generated import Preparation
from orchestrator.workspace.git.repair import clear_up_after_git
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError


async def set_up(turn: RunningTurn) -> None:
    place = turn.workplace
    if repo := turn.ticket.spec.repo:
        if repo not in turn.project.config.current().settings.repositories:
            message = f"bide.toml has no [repositories.{repo}] on this host. Add it, then resume the ticket."
            raise BideError("invalid_config", message)
        require_folder(place.location.source)
    if not turn.executor.uses_its_folder():
        return
    if place.sandbox:
        await try_sandbox(place.sandbox.system)
    if turn.executor.workspace != "project":
        await _take_folder(turn)
    if turn.executor.workspace == "worktree" and turn.ticket.only_reads():
        await open_a_worktree_to_read(turn)
    elif turn.executor.workspace == "worktree":
        await _open_worktree(turn)
    elif not place.location.folder.is_dir():
        _make_directory(turn)
    run = turn.ticket.run
    # The target that was merged into it may need other dependencies.
    if run.is_handed_over or (run.stage == "check" and run.landing and run.worktree and run.worktree.conflicts):
        Preparation(place.location).mark_as_not_done()
    if not (run.stage == "accept" and turn.ticket.lands()):
        await prepare_once(place)
    if not turn.ticket.only_reads():
        await _merge_incoming(turn)


async def _take_folder(turn: RunningTurn) -> None:
    location = turn.workplace.location
    location.folders.make_work_folder()
    if location.visit_lock.exists():
        turn.slot.give_up()
        async with locked(location.visit_lock):
            location.visit_lock.unlink(missing_ok=True)
    # A ticket can be retried just as its workspace is being cleared away.
    async with locked(location.owner_file):
        if aside := ownership.take_folder(turn.ticket, location):
            turn.output.progress(f"An earlier ticket with its number had left files, which are now in {aside}")


async def _open_worktree(turn: RunningTurn) -> None:
    is_new = turn.ticket.run.worktree is None
    if is_new:
        usual_base = turn.project.config.current().base_of(turn.ticket.spec.repo)
        ticket, source = turn.ticket, turn.workplace.location.source
        into, tip = await start_of(turn, usual_base)
        planned = await plan_worktree(source, ticket, into, await foundation_of(turn, tip))
        await turn.writer.write(SetWorktree(turn.writer.number, planned))
    worktree = turn.workplace.worktree()
    assert worktree is not None
    if worktree.state.refs == "":
        refs = await ownership.claim_refs(turn.ticket, worktree.repository, worktree.state.snapshot)
        worktree = worktree.at(worktree.state.model_copy(update={"refs": refs}))
        await turn.writer.write(SetWorktree(turn.writer.number, worktree.state))
    if turn.ticket.lands() and not is_new:
        await tip_of_target(worktree.repository, worktree.state.into)
    exists = await worktree.exists()
    for lock in await clear_up_after_git(worktree.location, worktree.state.branch, worktree.refs):
        turn.output.progress(f"Removed {lock}, which was left by a git that was killed")
    if exists:
        await staging.put_back(worktree)
    else:
        await _create_worktree(turn, worktree, is_new)
    await start_again_after_a_merge(turn, turn.workplace.worktree() or worktree)
    await rebuild(turn)
    await _catch_up_with_the_target(turn)
    await _merge_incoming(turn)


async def _create_worktree(turn: RunningTurn, worktree: Worktree, is_new: bool) -> None:
    state, sandbox = worktree.state, turn.workplace.sandbox
    if not is_new:
        git = worktree.repository
        await worktree.remove()
        if not await ownership.owns_branch(turn.ticket, git) or ownership.is_checked_out(git, state.branch):
            state = state.model_copy(update={"branch": await ownership.claim_branch(turn.ticket, git, state.snapshot)})
            await turn.writer.write(SetWorktree(turn.writer.number, state))
    Preparation(worktree.location).forget()
    lacking = await worktree.at(state).create()
    if sandbox and state.snapshot == state.base and not (turn.ticket.relatives.starts_from or state.built_on):
        sandbox.begin_with_users_files()
    turn.output.progress(f"{'Made' if is_new else 'Restored'} its worktree, on {state.branch}")
    if lacking:
        turn.output.progress(
            f"These submodules are empty, because your checkout does not have their commits: {', '.join(lacking)}. "
            "For later tickets, run `git submodule update --init --recursive` there."
        )


async def _catch_up_with_the_target(turn: RunningTurn) -> None:
    """A ticket that is run again after its merge starts from the branch as it is now, unless it has new work."""
    run, worktree = turn.ticket.run, turn.workplace.worktree()
    if not (worktree and turn.ticket.lands() and run.stage == "work" and run.accepted_commit == worktree.state.base):
        return
    state = worktree.state
    tip = await tip_of_target(worktree.repository, state.into)
    # It is already at the tip if a crash came between the two steps below.
    if tip != state.base and await worktree.snapshot() in (state.base, tip):
        await worktree.restore(tip)
        await turn.writer.write(
            SetWorktree(turn.writer.number, state.model_copy(update={"base": tip, "snapshot": tip}))
        )
        turn.output.progress(f"Brought its worktree up to date with {state.into}")


async def _merge_incoming(turn: RunningTurn) -> None:
    """Merge in the work of its dependencies, and of the children that hand theirs back."""
    while turn.ticket.relatives.incoming and turn.ticket.run.stage == "work":
        ticket, commits, worktree = turn.ticket, turn.ticket.relatives.incoming, turn.workplace.worktree()
        if worktree is None:
            return
        await require_incoming(turn, worktree.repository)
        state, before = worktree.state, await worktree.snapshot()
        conflicts = await worktree.take_in(before, commits)
        head = await worktree.snapshot()
        # What it starts from is no part of its own diff, unless merging the ticket would bring that to the target too.
        # Nor may a rebuild, which keeps only that diff, lose it.
        must_be_its_own = ticket.relatives.children or conflicts or ticket.lands() or state.built_on
        starts_here = before == state.base and not must_be_its_own
        update = {"base": head if starts_here else state.base, "snapshot": head}
        state = state.model_copy(update=update | {"conflicts": (*state.conflicts, *conflicts)})
        await turn.writer.write(SetWorktree(turn.writer.number, state, commits, conflicts))


def _make_directory(turn: RunningTurn) -> None:
    location = turn.workplace.location
    Preparation(location).forget()
    location.folder.mkdir(parents=True)
    if turn.workplace.sandbox:
        turn.workplace.sandbox.begin_with_users_files()
    run = turn.ticket.run
    if run.has_run and turn.ticket.counts.turns > 1 and not (run.has_done_without_a_folder or turn.ticket.only_reads()):
        raise BideError(
            "workspace_error",
            f"The workspace {location.folder} was deleted, and an empty one has taken its place. "
            "Put back any files that the ticket needs, then resume it.",
        )
