"""Gathers what the lifecycle needs in order to run a ticket again, perhaps on another executor."""

from dataclasses import replace

from orchestrator.lifecycle.commands import Restart
from orchestrator.project import Project
from orchestrator.store.store import Store
from schemas.attentions import split_id
from schemas.errors import BideError
from schemas.events import Event, EventType
from schemas.inputs import Result
from schemas.text.cutting import beginning, latest_that_fit


async def plan_restart(
    project: Project, number: int, fresh: bool = False, executor: str | None = None, is_a_follow_up: bool = False
) -> Restart:
    ticket = await project.store.reads.ticket(number)
    restart = Restart(await _dependencies(project.store, number))
    if not (fresh or executor or is_a_follow_up):
        return restart
    config, setup = project.config.current(), ticket.run.setup
    name = config.choose_executor(executor) if executor else ticket.spec.executor
    abilities = config.executors[name].abilities if name in config.executors else None
    is_an_agent = abilities is not None and abilities.is_an_agent
    if name == ticket.spec.executor:
        if not fresh:
            return replace(restart, keeps_its_conversation=is_a_follow_up and is_an_agent)
        if abilities is None or abilities.runs_a_fixed_command:
            message = f"The executor {name} has no conversation to start afresh. Retry the ticket as it is."
            raise BideError("invalid_input", message, remedy="retry", ticket=number)
        if not is_an_agent:
            return replace(restart, starts_over=True)
    else:
        spec = ticket.spec.model_copy(update={"executor": name})
        config.require_its_mode(spec, f"Ticket {number}")
        other = config.executor_for(spec, project.folder)
        has_only_planned = ticket.run.plan is not None and ticket.run.has_done_without_a_folder and not ticket.run.turn
        if setup and setup.workspace_kind != other.workspace and not has_only_planned:
            raise BideError(
                "invalid_input",
                f"Ticket {number} has its files in a {setup.workspace_kind}, and {name} has workspace = "
                f'"{other.workspace}", so it would not get them. Choose an executor with the same kind.',
            )
        if is_a_follow_up and not other.abilities.reads_inputs:
            raise BideError(
                "invalid_input", f"The executor {name} cannot read a message. Leave it out, or choose another."
            )
        restart = replace(restart, executor=name, has_a_sandbox=other.sandbox is not None)
    return replace(restart, recap=await recap_of(project.store, number)) if ticket.counts.turns else restart


async def _dependencies(store: Store, ticket: int) -> tuple[Result, ...]:
    """Return the results of its dependencies, which a ticket that starts over must be given again.

    A fork has its original's too.
    """
    results: dict[int, Result] = {}
    while True:
        state = await store.reads.ticket(ticket)
        if state.spec.after:
            inputs, _ = await store.reads.inputs_and_journal(state, 0, state.counts.journal)
            own = {item.ticket: item for item in inputs if isinstance(item, Result) and item.type == "dependency"}
            results = own | results
        if state.relatives.forked is None:
            return tuple(results.values())
        ticket, _ = split_id(state.relatives.forked.attention)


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
