"""Gets a verdict on each action of a running turn, and keeps the turn alive for a while if one has to wait."""

import time
from collections.abc import Callable, Iterable

import anyio

from executors.protocol import Executor
from orchestrator.lifecycle.commands import CutShort, RequestAction
from orchestrator.lifecycle.rules.gate import action_signal
from orchestrator.lifecycle.state import TicketState
from orchestrator.project import Project
from orchestrator.turn.allowance import Allowance
from orchestrator.turn.place.workplace import Workplace
from orchestrator.turn.writer import TurnWriter
from schemas import sizes
from schemas.actions import Action, Gate
from schemas.text.hosts import Destination


class TurnGate:
    def __init__(
        self,
        project: Project,
        executor: Executor,
        writer: TurnWriter,
        workplace: Workplace,
        allowance: Allowance,
        slot_freed: Callable[[], None],
    ) -> None:
        self.has_suspended = False
        """Whether any action of this turn was left waiting for a person."""
        self._project, self._writer, self._workplace, self._allowance = project, writer, workplace, allowance
        self._linger, self._slot_freed = executor.linger.total_seconds(), slot_freed
        self._lingering = 0
        self._running: list[Action] = []
        """The actions that were let through in a sandbox and have not finished. A connection's card shows them."""

    @property
    def is_lingering(self) -> bool:
        """Whether the turn is alive only to hear a person's decision. It then takes up no slot."""
        return self._lingering > 0

    def actions_finished(self) -> None:
        self._running = []

    async def ask(self, action: Action) -> Gate:
        sizes.check_size([action.args, action.diff], "The action", sizes.STATE)
        await self._writer.stop_if(self._allowance.before_an_action(self._writer.ticket))
        gate = await self._request(action)
        if gate.outcome == "suspend" and self._linger and await self._wait_for_a_decision(action):
            gate = await self._request(action)
        if gate.outcome == "suspend":
            self.has_suspended = True
        await self._writer.stop_if(self._allowance.after_an_action(self._writer.ticket, action))
        sandbox = self._workplace.sandbox
        if gate.outcome == "proceed" and sandbox and not action.during:
            self._running.append(action.model_copy(update={"args": gate.args}))
            # Otherwise the person would be asked again, about the connection that the fetch makes.
            if action.tool == "fetch" and (destination := Destination.of_url(str(gate.args.get("url")))):
                sandbox.network.open(destination)
        return gate

    async def ask_about_connection(self, action: Action) -> Gate:
        """A process cannot be told to come back later, so if its connection has to wait, the turn is stopped."""
        running = [_as_shown(other) for other in self._running]
        gate = await self.ask(action.model_copy(update={"during": "\n".join(running) or action.during}))
        if gate.outcome == "suspend":
            await self._writer.stop(CutShort("interrupted", f"its {action.as_a_connection()} had to wait for a person"))
        return gate

    async def _request(self, action: Action) -> Gate:
        """Judge the action and store the verdict. If the ticket changed in between, judge it again."""
        writer = self._writer
        writer.heard_from_the_executor()
        while True:
            signal = action_signal(writer.ticket, action)
            verdict = await self._project.policy.judge(signal)
            snapshot = await self._workplace.snapshot() if verdict.waits else None
            request = RequestAction(writer.number, writer.output.take(), action, signal, verdict, snapshot)
            change = await writer.write(request)
            if change.gate:
                return change.gate

    async def _wait_for_a_decision(self, action: Action) -> bool:
        """Wait for up to the executor's `linger`, and say whether the action was approved or rejected in that time."""
        writer, since = self._writer, time.monotonic()
        self._lingering += 1
        self._slot_freed()
        try:
            with anyio.move_on_after(self._linger):
                await writer.wait_while(lambda ticket: ticket.waits_on(action))
        finally:
            self._lingering -= 1
            writer.heard_from_the_executor()
            self._allowance.leave_out(time.monotonic() - since)
        digest, state = action.digest(), writer.ticket.gate
        return digest in state.rejected or any(grant.asked == digest for grant in state.grants)


async def judge_unasked(project: Project, tickets: Iterable[TicketState], action: Action) -> Gate:
    """Decide on a connection outside any turn. It is open if the policy or a person allows it for one of these."""
    for ticket in tickets:
        verdict = await project.policy.judge(action_signal(ticket, action))
        was_allowed = action.tool == "fetch" and "{host}:{port}".format(**action.args) in ticket.gate.connections
        if verdict.word in ("none", "notify") or (verdict.waits and was_allowed):
            return Gate(outcome="proceed", args=action.args)
    return Gate(
        outcome="refuse", args={}, reason=f"Nobody has allowed that {'host' if action.tool == 'fetch' else 'request'}."
    )


def _as_shown(action: Action) -> str:
    command = action.args.get("command")
    return command if action.tool == "shell" and isinstance(command, str) else action.headline()
