"""Serves an agent's requests during a prompt, and decides when the prompt must be stopped.

The protocol has no "later" and no place for a reason. So to wait, refuse or pass on a message, the prompt is
cancelled, and the next one says why.
"""

from dataclasses import dataclass

from executors.acp.calls import Call
from executors.acp.client import Elicitation, Permission, Request, ToolUse
from executors.acp.memory import Memory
from executors.agents import prompts
from executors.agents.tools import OWN_TOOLS
from executors.protocol import Turn
from schemas import forms
from schemas.actions import Action
from schemas.errors import BideError, suggest
from schemas.inputs import Decision, Input
from schemas.reports import Ask, Blocked, Report
from schemas.values import parse

_AGAIN = (
    "Your history may show that call as rejected or interrupted. That was only bide pausing you: it has not run. "
    "Make exactly that call again now, with the arguments as approved."
)
_NOT_MADE = "Your last call was not made, because this came first. If you still need it, make it again."
_CONNECT_AGAIN = (
    "bide stopped that while it waited, and part of it may have run. "
    "Make exactly that call again now, if it was yours and is safe to repeat."
)
_TOLD_FIRST = (
    "Your last call was not made, so that you could hear this. Make exactly that call again if it is still right."
)


@dataclass(frozen=True)
class End:
    report: Report | None
    """None where the gate has suspended the turn."""


Stop = End | str
"""Text is the next prompt."""


class RequestHandler:
    def __init__(self, turn: Turn, memory: Memory, asks_about: tuple[str, ...]) -> None:
        self.running: list[tuple[Call, Action]] = []
        self._turn, self._memory, self._asks_about = turn, memory, asks_about
        self._decided: set[str] = set()
        self._stopped: list[str] = []
        """What the sandbox has stopped, and the agent has yet to be told."""
        self._edited: set[str] = set()
        """Approved with edits, and spent at the gate, but yet to be asked for in that form."""

    def tell(self, inputs: list[Input]) -> str:
        parts = []
        for item in inputs:
            self._memory.note(text := prompts.describe(item))
            if not isinstance(item, Decision) or not item.action:
                parts.append(text)
            elif item.action.during:
                parts.append(f"{text}\n{_CONNECT_AGAIN}" if item.approved else f"{text}\nDo without that host.")
            elif item.action.digest() not in self._decided:
                parts.append(f"{text}\n{_AGAIN}" if item.approved else f"{text}\nDo not make it again.")
            elif item.approved and item.note:
                parts.append(text)
        return prompts.join(parts)

    async def news(self) -> str:
        # A connection that is decided during the turn was being held, so its command has gone on by itself.
        inputs = await self._turn.new_inputs()
        held = [item for item in inputs if isinstance(item, Decision) and item.action and item.action.during]
        notes = [prompts.describe(item) for item in held if item.approved and item.note]
        return prompts.join([self.tell([item for item in inputs if item not in held]), *notes])

    async def serve(self, request: Request) -> Stop | None:
        """Answers the request, unless the prompt must be stopped."""
        if news := await self.news():
            return prompts.join([news, _NOT_MADE])
        if stopped := prompts.join([*self._stopped, self._turn.explain_sandbox()]):
            self._stopped = []
            return prompts.join([stopped, _TOLD_FIRST])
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
            return End(outcome)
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
        action = request.call.action(self._turn.workspace)
        if action.digest() in self._edited:
            self._edited.remove(action.digest())
        else:
            gate = await self._turn.gate(action)
            if gate.outcome == "suspend":
                return End(None)
            approved = action.model_copy(update={"args": gate.args})
            self._decided.add(approved.digest())
            if gate.outcome == "refuse":
                self._memory.note(text := f"This call was refused: {prompts.call(action)}\nWhy: {gate.reason}")
                return f"{text}\nDo not make it again. {prompts.GO_ON}"
            if approved != action:
                self._edited.add(approved.digest())
                return f"A person edited your call, and approved it as: {prompts.call(approved)}\n{_AGAIN}"
        request.call.asked = True
        self.running.append((request.call, action))
        request.answer(True)
        return None

    async def see(self, call: Call) -> Stop | None:
        status = call.facts.get("status")
        if call.over or status not in ("completed", "failed"):
            return None
        call.over = True
        if call.kind != "other" and (call.kind == "execute" or status == "failed"):
            self._stopped.append(self._turn.explain_sandbox(call.output))
        if call.asked:
            for _, action in (pair for pair in self.running if pair[0] is call):
                self._memory.note(f"You made this call, and it {status}: {prompts.call(action)}")
            self.running = [pair for pair in self.running if pair[0] is not call]
            await self._memory.save("running" if self.running else "finished")
        elif status == "completed" and not call.is_bides_own:
            headline = call.action(self._turn.workspace).headline()
            await self._turn.progress(f"{headline:.500} (not asked about)")
            if call.kind in self._asks_about:
                reason = (
                    f"The agent ran this without asking, so the gate never saw it: {headline:.2000}\n"
                    "An allow-list in its own settings probably covers it. Check what it did, then resume."
                )
                return End(Blocked(reason=reason))
        return None
