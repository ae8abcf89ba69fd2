"""The life of one turn: set up, run, end its processes, and only then store how it ended."""

import logging
from contextlib import suppress
from dataclasses import replace

import anyio

from executors.protocol import LaunchError, ProtocolError
from executors.python.loading import describe
from orchestrator.lifecycle import machine
from orchestrator.lifecycle.commands import Accepted, CutShort, Ending, EndTurn, Judge, Reported
from orchestrator.lifecycle.draft import Stale
from orchestrator.lifecycle.record import Record
from orchestrator.project import Project
from orchestrator.runner.accept import accept
from orchestrator.runner.checks import run_checks
from orchestrator.runner.handle import TurnHandle, check_checkpoint, without_a_sandbox
from orchestrator.runner.sandbox.confinement import SandboxError
from orchestrator.runner.setup import set_up
from orchestrator.workspace.diffs import changes_of
from schemas import forms, sizes
from schemas.errors import BideError
from schemas.reports import Ask, Failed, Ready, Report
from schemas.work import Diff

log = logging.getLogger("bide")
STOPPED = CutShort("interrupted", "the scheduler was shut down")


async def run_turn(project: Project, turn: TurnHandle) -> None:
    ending: Ending | None = None
    try:
        with turn.scope:
            ending = await _run(project, turn)
    finally:
        with anyio.CancelScope(shield=True):
            await turn.end_processes()
            turn.output.use(turn.allowance.elapsed())
            # Work that has been merged is accepted, however late its turn was cut.
            ending = ending if isinstance(ending, Accepted) else turn.cut_short or ending or STOPPED
            snapshot = await turn.snapshot()
            ending = await _with_changes(turn, ending, snapshot)
            diff = await _so_far(turn, ending, snapshot) if project.store.is_shared else None
            await _store(project, turn, EndTurn(turn.number, turn.output.take_all(), ending, snapshot, diff))
    await anyio.lowlevel.checkpoint_if_cancelled()


async def _run(project: Project, turn: TurnHandle) -> Ending:
    try:
        await set_up(turn)
        if turn.record.stage != "work":
            step = run_checks if turn.record.stage == "check" else accept
            return await step(turn, project.config.current().settings.checks)
        await turn.load()
        report = _checked(await turn.executor.run(turn), turn.suspended)
        return Reported(report, turn.given, turn.suspended, turn.allowance.spent(turn.record))
    except LaunchError as error:
        return CutShort("not_launched", str(error))
    except SandboxError as error:
        return without_a_sandbox(error)
    except ProtocolError as error:
        return CutShort("broke", str(error))
    except BideError as error:
        return CutShort("interrupted" if error.code == "store_error" else "broke", str(error))
    except Exception as error:
        log.debug("The executor of ticket %s raised.", turn.record.id, exc_info=True)
        return CutShort("broke", f"The executor raised {describe(error)}")


async def _with_changes(turn: TurnHandle, ending: Ending, snapshot: str | None) -> Ending:
    if not (isinstance(ending, Reported) and isinstance(ending.report, Ready) and (worktree := turn.worktree())):
        return ending
    try:
        return replace(ending, changes=await changes_of(worktree, snapshot or await worktree.snapshot()))
    except BideError as error:
        failed = Failed(
            error=f"The work cannot be reviewed. {error}", **ending.report.model_dump(include={"state", "append"})
        )
        return replace(ending, report=failed)


async def _so_far(turn: TurnHandle, ending: Ending, snapshot: str | None) -> Diff | None:
    is_ready = isinstance(ending, Reported) and ending.changes
    if snapshot and turn.record.stage == "work" and not is_ready and (worktree := turn.worktree()):
        with suppress(BideError):
            return Diff(whole=(await changes_of(worktree, snapshot))[1].whole)
    return None


def _checked(report: Report | None, suspended: bool) -> Report | None:
    if report is None and suspended:
        return None
    if not isinstance(report, Report):
        raise ProtocolError(f"The executor returned {report!r:.80}, which is not a report.")
    check_checkpoint(report.state, report.append)
    for name, value in report:
        if isinstance(value, str):
            sizes.check_size(value, f"The report's {name}", sizes.TEXT)
    if isinstance(report, Ready):
        sizes.check_size(report.result, "The result", sizes.STATE)
    if isinstance(report, Ask) and report.form is not None:
        return report.model_copy(update={"form": forms.flatten(report.form)})
    return report


async def _verdict_ahead(project: Project, ticket: Record, command: EndTurn) -> Judge | None:
    """On the signal that the turn's end should raise, to save a commit. A slow policy must not hold up that end."""
    with suppress(Stale, BideError):
        after = machine.apply(ticket, command, project.clock(), ticket.family).ticket
        if after.signal and (verdict := await project.policy.judge_if_quick(after.signal)):
            return Judge(after.revision, after.signal, verdict)
    return None


async def _store(project: Project, turn: TurnHandle, command: EndTurn) -> None:
    """A database that is locked or full for a while must not cost the turn's report."""
    verdict = await _verdict_ahead(project, turn.record, command)
    with suppress(Stale):
        while True:
            try:
                await project.store.end_turn(turn.record.id, command, verdict)
                return
            except BideError as error:
                if turn.abandoned:
                    raise
                log.warning("%s", error)
                await anyio.sleep(1)
