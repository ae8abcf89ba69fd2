"""Gives a signal that a person spelled out the setting that a real one would have."""

from orchestrator.lifecycle.draft import signal_of
from orchestrator.project import Project
from orchestrator.workspace.folders import workspace_path
from schemas.signals import Signal


async def place_signal(project: Project, signal: Signal) -> Signal:
    """With no ticket or executor named, the workspace is the project itself."""
    facts = signal.model_dump(exclude_defaults=True)
    if signal.ticket is not None:
        ticket = await project.store.reads.ticket(signal.ticket)
        facts = signal_of(ticket, signal.on).model_dump() | facts
    if executor := project.config.current().executors.get(facts.get("executor", "")):
        facts |= {
            "executor_kind": executor.kind,
            "retries": executor.retries,
            "workspace": str(workspace_path(project.folder, executor.workspace, signal.ticket or 0)),
            "workspace_kind": executor.workspace,
            "sandboxed": signal.sandboxed or executor.sandbox is not None,
        }
    return Signal.model_validate(facts)
