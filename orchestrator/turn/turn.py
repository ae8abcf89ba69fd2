"""The life of one turn: set up, run, end its processes, and only then store how it ended."""

import logging
from contextlib import suppress
from dataclasses import replace

import anyio

from executors.loading import describe
from executors.protocol import AccountError, LaunchError, ProtocolError
from orchestrator.files import locked
from orchestrator.lifecycle.commands import Accepted, Checked, CutShort, Ending, EndTurn, Pushed, Reported
from orchestrator.lifecycle.draft import Stale
from orchestrator.sandbox.confinement import SandboxError
from orchestrator.turn.disk import DiskWatch
from orchestrator.turn.handle import TurnHandle, check_checkpoint
from orchestrator.turn.place.workplace import without_a_sandbox
from orchestrator.turn.running import RunningTurn
from orchestrator.turn.stages.accepting import accept
from orchestrator.turn.stages.checks import run_checks
from orchestrator.turn.stages.evidence import examine, leave_out_attachments, rivals_of, take_attachments
from orchestrator.turn.stages.hooks import commit_hooks
from orchestrator.turn.stages.reading import proposal_in, throw_away
from orchestrator.turn.stages.setup import set_up
from orchestrator.turn.stages.stacking import NoFoundation
from orchestrator.workspace.branches import NoBase
from orchestrator.workspace.diffs import base_of, diff_text
from schemas import sizes
from schemas.errors import BideError
from schemas.forms import forms
from schemas.reports import Ask, Failed, Planned, Ready, Report
from schemas.text.cutting import beginning
from schemas.work import Diff

log = logging.getLogger("bide")
STOPPED = CutShort("interrupted", "the scheduler was shut down")
_DISK_WAS_FULL = CutShort("interrupted", "the disk was full")


async def run_turn(turn: RunningTurn, disk: DiskWatch) -> None:
    ending: Ending | None = None
    try:
        with turn.writer.scope:
            ending = await _run(turn)
    finally:
        # However the turn was stopped, its end must be stored, or the ticket could never start another.
        with anyio.CancelScope(shield=True):
            await _finish(turn, ending, disk)
    await anyio.lowlevel.checkpoint_if_cancelled()


async def _run(turn: RunningTurn) -> Ending:
    """Do what the ticket's stage calls for. Any error becomes the turn's ending."""
    try:
        await set_up(turn)
        match turn.ticket.run.stage:
            case "work":
                return await _run_executor(turn)
            case "check":
                return await run_checks(turn, turn.project.config.current().settings.checks)
            case "accept":
                return await accept(turn)
    except AccountError as error:
        return CutShort("no_account", str(error))
    except LaunchError as error:
        return CutShort("not_launched", str(error))
    except SandboxError as error:
        return without_a_sandbox(error)
    except ProtocolError as error:
        return CutShort("broke", str(error))
    except NoFoundation as error:
        return CutShort("no_foundation", str(error))
    except NoBase as error:
        return CutShort("no_base", str(error))
    except BideError as error:
        return CutShort("interrupted" if error.code == "store_error" else "broke", str(error))
    except Exception as error:
        log.debug("The executor of ticket %s raised.", turn.ticket.id, exc_info=True)
        return CutShort("broke", f"The executor raised {describe(error)}")


async def _run_executor(turn: RunningTurn) -> Reported:
    await turn.slot.take("ordinary")
    handle = await TurnHandle.load(turn)
    report = await turn.executor.run(handle)
    if report is not None or not turn.gate.has_suspended:
        report = _checked_report(report)
    ending = Reported(report, handle.inputs_given, turn.gate.has_suspended, turn.allowance.spent(turn.ticket))
    is_a_plan = isinstance(report, Planned) or (isinstance(report, Ready) and turn.ticket.spec.mode == "plan")
    return replace(ending, proposal=await proposal_in(turn, report)) if is_a_plan else ending


def _checked_report(report: object) -> Report:
    """Refuse what is not a report, or is too large to store. A question's form comes back flattened."""
    if not isinstance(report, Report):
        raise ProtocolError(f"The executor returned {beginning(repr(report), 80)}, which is not a report.")
    check_checkpoint(report.state, report.append)
    for name, value in report:
        if isinstance(value, str):
            sizes.check_size(value, f"The report's {name}", sizes.TEXT)
    if isinstance(report, Ready):
        sizes.check_size(report.result, "The result", sizes.STATE)
    if isinstance(report, Ask) and report.form is not None:
        return report.model_copy(update={"form": forms.flatten(report.form)})
    return report


async def _finish(turn: RunningTurn, ending: Ending | None, disk: DiskWatch) -> None:
    await turn.workplace.end_processes()
    if ending and (another_try := _if_the_disk_was_full(turn, ending)) and await disk.was_full_during(turn):
        ending = another_try
    turn.output.use(turn.allowance.elapsed())
    turn.transcript.close()
    # What `on_accept` has done is done, however late its turn was cut.
    if not isinstance(ending, Accepted | Pushed):
        ending = turn.writer.cut_short or ending or STOPPED
    if isinstance(ending, Reported) and isinstance(ending.report, Ready) and ending.report.attachments:
        ending = replace(
            ending, uploads=await anyio.to_thread.run_sync(take_attachments, turn, ending.report.attachments)
        )
    await leave_out_attachments(turn)
    if turn.ticket.only_reads() and isinstance(ending, Reported) and isinstance(ending.report, Ready | Planned):
        ending = await throw_away(turn) or ending
    has_filled_the_disk = isinstance(ending, CutShort) and ending.how == "filled_the_disk"
    snapshot = None if has_filled_the_disk else await turn.workplace.snapshot()
    ending = await _with_changes(turn, ending, snapshot)
    diff = await _diff_so_far(turn, ending, snapshot) if turn.project.store.is_shared else None
    end = EndTurn(turn.writer.number, turn.output.take_all(), ending, snapshot, diff)
    if isinstance(ending, Reported | Checked) and ending.changes and turn.ticket.target():
        # Of two tickets that finish at once, the second must find the work of the first.
        async with locked(turn.project.folders.data / "finishing.lock"):
            await _store_end(turn, replace(end, conflicts_with=await rivals_of(turn, ending.changes[0])))
    else:
        await _store_end(turn, end)


def _if_the_disk_was_full(turn: RunningTurn, ending: Ending) -> Ending | None:
    """Return what a failure becomes if it may be only for want of space, so that the turn is tried again."""
    executor = turn.executor
    may_have_had_effects = executor.abilities.runs_a_fixed_command and executor.sandbox is None
    if executor.workspace == "project" or turn.ticket.run.stage == "accept":
        return None
    match ending:
        case Reported(report=Failed() as failed):
            return replace(ending, report=failed.model_copy(update={"transient": not may_have_had_effects}))
        case CutShort(how="broke" | "not_launched"):
            return _DISK_WAS_FULL
        case Checked(results=results) if not all(result.passed for result in results):
            return _DISK_WAS_FULL
    return None


async def _with_changes(turn: RunningTurn, ending: Ending, snapshot: str | None) -> Ending:
    """Add to a `ready` report what the worktree changes. If git cannot say, the report becomes a failure."""
    worktree = turn.workplace.worktree()
    if turn.ticket.only_reads() or not (worktree and isinstance(ending, Reported) and isinstance(ending.report, Ready)):
        return ending
    try:
        changes = await examine(turn, worktree, snapshot or await worktree.snapshot())
        return replace(ending, changes=changes, has_hooks=bool(await commit_hooks(worktree.location.checkout)))
    except (BideError, OSError) as error:
        report = ending.report
        failed = Failed(error=f"The work cannot be reviewed. {error}", state=report.state, append=report.append)
        return replace(ending, report=failed)


async def _diff_so_far(turn: RunningTurn, ending: Ending, snapshot: str | None) -> Diff | None:
    """Return the diff of unfinished work, so that a host which does not have the worktree can show it."""
    worktree, is_ready = turn.workplace.worktree(), isinstance(ending, Reported) and ending.changes
    if worktree and snapshot and turn.ticket.run.stage == "work" and not is_ready:
        with suppress(BideError):
            return Diff(whole=await diff_text(worktree, await base_of(worktree, snapshot), snapshot))
    return None


async def _store_end(turn: RunningTurn, command: EndTurn) -> None:
    """Keep trying, because a database that is locked or full for a while must not cost the turn its report."""
    with suppress(Stale):
        while True:
            try:
                await turn.transcript.flush()
                await turn.project.store.apply(turn.ticket.id, command)
                return
            except BideError as error:
                if turn.is_abandoned:
                    raise
                log.warning("%s", error)
                await anyio.sleep(1)
