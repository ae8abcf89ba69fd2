"""Serves an agent's requests during a prompt, and decides when the prompt must be stopped.

The protocol cannot put a request off or give a reason for refusing it. So to wait, to refuse or to pass on a message,
bide cancels the prompt and explains in the next one.
"""

from dataclasses import dataclass

from executors.acp.actions import action_of
from executors.acp.calls import Call
from executors.acp.client import Elicitation, Permission, Request, ToolUse
from executors.acp.memory import Memory
from executors.acp.presets import Preset
from executors.agents import prompts
from executors.agents.tools import OWN_TOOLS
from executors.protocol import Turn
from schemas.actions import Action
from schemas.errors import BideError, suggest
from schemas.forms import forms
from schemas.inputs import Decision, Input
from schemas.reports import Ask, Blocked, Planned, Report
from schemas.text.cutting import beginning
from schemas.values import parse

_MOST_UNREAD = 3
_CALL_AGAIN = (
    "Your history may show that call as rejected or interrupted. That was only bide pausing you: it has not run. "
    "Make exactly that call again now, with the arguments as approved."
)
_CALL_THE_PLAN_TOOL = "That call had no plan in it. Call bide's plan tool, with the whole text of your plan."
_NOT_MADE = "Your last call was not made, because this came first. If you still need it, make it again."
_CONNECT_AGAIN = (
    "bide stopped that while it waited, and part of it may have run. "
    "Make exactly that call again now, if it was yours and is safe to repeat."
)
_TOLD_FIRST = (
    "Your last call was not made, so that you could hear this. Make exactly that call again if it is still right."
)


@dataclass(frozen=True)
class EndTurn:
    """A decision to end the turn."""

    report: Report | None
    """The turn's report, or None if the gate has suspended the turn."""


Stop = EndTurn | str
"""What follows a stopped prompt: either the turn ends, or this text is sent as the next prompt."""


class RequestHandler:
    def __init__(self, turn: Turn, memory: Memory, preset: Preset) -> None:
        self.running: list[tuple[Call, Action]] = []
        """The calls that were allowed and have not ended, each with its action."""
        self._turn, self._memory, self._preset = turn, memory, preset
        self._decided: set[str] = set()
        """The digests of the actions that the gate has allowed or refused in this turn."""
        self._unread = 0
        """How many calls have been refused because they could not be read."""
        self._sandbox_notes: list[str] = []
        """Descriptions of what the sandbox has stopped, which the agent has yet to be told."""
        self._edited: set[str] = set()
        """The digests of actions that were approved with edits, and that the agent has yet to ask for in that form.

        The gate has already used up their approvals, so they are allowed without asking it again.
        """

    def prompt_for(self, inputs: list[Input]) -> str:
        """Note the inputs in the journal, and return a prompt that tells the agent of them and what to do next."""
        parts = []
        for item in inputs:
            text = prompts.describe(item)
            self._memory.note(text)
            if not isinstance(item, Decision) or not item.action:
                parts.append(text)
            elif item.action.during:
                parts.append(f"{text}\n{_CONNECT_AGAIN}" if item.approved else f"{text}\nDo without it.")
            elif item.action.digest() not in self._decided:
                parts.append(f"{text}\n{_CALL_AGAIN}" if item.approved else f"{text}\nDo not make it again.")
            elif item.approved and item.note:
                parts.append(text)
        return prompts.join(parts)

    async def prompt_for_new_inputs(self) -> str:
        """Return a prompt for the inputs that have arrived during the turn. It is empty if there is nothing to tell."""
        # A connection that is decided during the turn was being held, so its command has gone on by itself.
        inputs = await self._turn.new_inputs()
        connections = [item for item in inputs if isinstance(item, Decision) and item.action and item.action.during]
        notes = [prompts.describe(item) for item in connections if item.approved and item.note]
        return prompts.join([self.prompt_for([item for item in inputs if item not in connections]), *notes])

    async def serve(self, request: Request) -> Stop | None:
        """Answer a request and return None, or leave it unanswered and return why the prompt must be stopped."""
        if news := await self.prompt_for_new_inputs():
            return prompts.join([news, _NOT_MADE])
        sandbox_notes = prompts.join([*self._sandbox_notes, self._turn.explain_sandbox()])
        if sandbox_notes:
            self._sandbox_notes = []
            return prompts.join([sandbox_notes, _TOLD_FIRST])
        if isinstance(request, Permission) and request.call.kind == "switch_mode" and self._turn.ticket.mode == "plan":
            # This is how an agent in its own plan mode asks to start the work.
            text = request.call.input.get("plan")
            return EndTurn(Planned(text=text)) if isinstance(text, str) and text.strip() else _CALL_THE_PLAN_TOOL
        if isinstance(request, Permission):
            return await self._gate(request)
        try:
            outcome = await self._use(request)
        except BideError as error:
            if isinstance(request, Elicitation):
                return f"{error} Use the ask_person tool."
            request.reply.set_exception(error)
            return None
        if not isinstance(outcome, str):
            return EndTurn(outcome)
        request.answer(outcome)
        return None

    async def _use(self, request: Elicitation | ToolUse) -> Report | str:
        if isinstance(request, Elicitation):
            has_fields = request.form and request.form.get("properties")
            return Ask(prompt=request.prompt, form=forms.flatten(request.form) if request.form and has_fields else None)
        if request.name not in OWN_TOOLS:
            raise BideError("invalid_input", f"There is no such tool. {suggest(request.name, OWN_TOOLS)}")
        return await parse(OWN_TOOLS[request.name], request.arguments, request.name).use(self._turn)

    async def _gate(self, request: Permission) -> Stop | None:
        action = action_of(request.call, self._turn.workspace, self._preset)
        if action is None:
            return await self._refuse_unread(request.call)
        if action.digest() in self._edited:
            self._edited.remove(action.digest())
        else:
            try:
                gate = await self._turn.gate(action)
            except BideError as error:
                return f"Your last call was refused. {error}"
            if gate.outcome == "suspend":
                return EndTurn(None)
            approved = action.model_copy(update={"args": gate.args})
            self._decided.add(approved.digest())
            if gate.outcome == "refuse":
                text = f"This call was refused: {prompts.describe_call(action)}\nWhy: {gate.reason}"
                self._memory.note(text)
                return f"{text}\nDo not make it again. {prompts.GO_ON}"
            if approved != action:
                self._edited.add(approved.digest())
                return (
                    f"A person edited your call, and approved it as: {prompts.describe_call(approved)}\n{_CALL_AGAIN}"
                )
        request.call.was_allowed = True
        self.running.append((request.call, action))
        request.answer(True)
        return None

    async def _refuse_unread(self, call: Call) -> Stop:
        """Such a call never reaches the gate, whose limits would stop a model that keeps making it."""
        title, self._unread = beginning(call.title or call.name, 500), self._unread + 1
        await self._turn.progress(f"Refused, because the agent does not show all that the call would do: {title}")
        if self._unread > _MOST_UNREAD:
            return EndTurn(
                Blocked(reason=f"The agent keeps making calls that it does not show in full, such as: {title}")
            )
        return (
            f"This call was refused, because bide is not shown all of it: {title}\nUse another tool, such as the shell."
        )

    async def observe_call(self, call: Call) -> Stop | None:
        """Record a call once it has ended. Block the ticket if the agent should have asked about it and did not."""
        status = call.fields.get("status")
        if call.has_ended or status not in ("completed", "failed"):
            return None
        call.has_ended = True
        if call.kind != "other" and (call.kind == "execute" or status == "failed"):
            self._sandbox_notes.append(self._turn.explain_sandbox(call.output))
        if call.was_allowed:
            for running_call, action in self.running:
                if running_call is call:
                    self._memory.note(f"You made this call, and it {status}: {prompts.describe_call(action)}")
            self.running = [(other, action) for other, action in self.running if other is not call]
            await self._memory.save("running" if self.running else "finished")
        elif status == "completed" and not call.is_bides_own:
            action_taken = action_of(call, self._turn.workspace, self._preset)
            headline = action_taken.headline() if action_taken else call.title
            await self._turn.progress(f"{beginning(headline, 500)} (not asked about)")
            if call.kind in self._preset.asks_about:
                reason = (
                    f"The agent ran this without asking, so the gate never saw it: {beginning(headline, 2000)}\n"
                    "An allow-list in its own settings probably covers it. Check what it did, then resume."
                )
                return EndTurn(Blocked(reason=reason))
        return None
