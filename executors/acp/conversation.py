"""Runs one turn of an agent: starts it, opens its conversation, prompts it until the turn is over, and lets it exit."""

import asyncio
from contextlib import suppress
from datetime import datetime
from typing import Any, cast

import anyio
from acp import RequestError, connect_to_agent

from executors.acp.client import Client, only_valid_text
from executors.acp.failures import failure_report, is_conversation_lost, text_of
from executors.acp.launching import Agent, Launched, launch
from executors.acp.memory import Memory
from executors.acp.meter import Meter
from executors.acp.prompting import STOP_SECONDS, Prompted, Prompter
from executors.acp.requests import EndTurn, RequestHandler, Stop
from executors.acp.sessions import Session
from executors.acp.updates import Updates
from executors.agents import prompts
from executors.agents.errors import trouble_in
from executors.agents.prompts import images_named_in
from executors.agents.tools import ready_report
from executors.protocol import AccountError, LaunchError, ProtocolError, Turn
from schemas.reports import Ask, Failed, Planned, Ready, Report
from schemas.text.cutting import beginning, repaired

_START_SECONDS, _SECONDS_FOR_ITS_COMMANDS = 120, 5


async def converse(turn: Turn, agent: Agent) -> Report | None:
    """Run the agent for one turn. Return its report, or None if the gate has suspended the turn."""
    client = Client()
    async with launch(turn, agent, client) as launched:
        conversation = _Conversation(turn, agent, launched, client)
        try:
            await conversation.open()
            report = await conversation.run_prompts()
        finally:
            with anyio.CancelScope(shield=True):
                exited_cleanly = await conversation.shut_down()
    await conversation.record_ending(report, exited_cleanly)
    return report


class _Conversation:
    """The connection to one agent process, which lasts for one turn."""

    def __init__(self, turn: Turn, agent: Agent, launched: Launched, client: Client) -> None:
        preset, process, tools = agent.preset, launched.process, launched.tools
        self._turn, self._preset, self._instructions = turn, preset, agent.instructions
        self._process, self._client = process, client
        reader, self._reading = only_valid_text(process.stdout)
        self._agent = connect_to_agent(
            cast(Any, client), process.stdin, reader, use_unstable_protocol=True, observers=[client.observe]
        )
        self._session = Session(self._agent, turn, preset, tools, agent.model)
        self._memory, self._meter = Memory(turn), Meter(turn, preset)
        self._updates = Updates(turn, preset, self._meter)
        self._requests = RequestHandler(turn, self._memory, preset)
        self._prompter = Prompter(self._agent, client, self._updates, self._requests, self._meter)
        self._can_start_afresh = True
        """It cannot if the conversation is new and has got nowhere, since the same would only happen again."""
        self._nudges = 0
        self._gateway = launched.access.gateway if launched.access else None
        self._login = launched.access.plan.login if launched.access else None
        if self._gateway:
            self._gateway.on_usage, self._gateway.is_over_a_limit = self._meter.record_reply, turn.is_over_a_limit
            self._gateway.on_a_long_wait = self._hold_until

    def _hold_until(self, error: str, until: datetime) -> None:
        """Some agents would sleep through the wait, and keep their slot."""
        self._client.incoming.put_nowait(Failed(error=beginning(repaired(error), 2000), transient=True, retry_at=until))

    async def open(self) -> None:
        """Resume the ticket's session or start a new one. Raise LaunchError if the agent cannot do either."""
        memory = self._memory
        try:
            with anyio.fail_after(_START_SECONDS):
                await self._session.initialize()
                if memory.session and await self._session.resume(memory.session):
                    self._meter.begin_conversation(memory.charged(), memory.context)
                else:
                    await self._begin("The agent no longer has its conversation." if self._turn.journal else None)
        except RequestError as error:
            raise LaunchError(self._failure(text_of(error)).error) from None
        except (OSError, ValueError) as error:
            is_late = isinstance(error, TimeoutError)
            cause = f"did not answer in {_START_SECONDS} s" if is_late else await self._describe_exit()
            raise LaunchError(f"The agent {cause}. Try its command in a terminal.\n{self._process.tail()}") from None
        self._meter.model = self._session.model or self._client.model or memory.model
        await self._client.discard_history()

    async def _begin(self, why_afresh: str | None) -> None:
        await self._session.begin()
        self._can_start_afresh = False
        self._memory.record_session(self._session.id, self._turn.cost_so_far + self._meter.cost)
        self._meter.begin_conversation(0, 0)
        if why_afresh:
            await self._turn.progress(f"{why_afresh} A fresh one gets a recap.")

    async def _describe_exit(self) -> str:
        """Say how the agent went away, in words that follow "The agent"."""
        with anyio.move_on_after(2):
            return f"exited with status {await self._process.wait()}"
        return "stopped speaking the Agent Client Protocol"

    def _failure(self, text: str) -> Failed:
        now, retry_at = self._turn.now(), self._gateway.retry_at if self._gateway else None
        if retry_at and retry_at > now:
            return Failed(error=text, transient=True, retry_at=retry_at)
        if self._login and self._login.has_been_outlasted and trouble_in(text) == "login":
            return Failed(error=f"Its token was renewed during the turn. {text}", transient=True)
        return failure_report(text, self._preset, now, self._updates.resets_at, self._memory.limited)

    async def run_prompts(self) -> Report | None:
        """Prompt the agent again and again until something ends the turn, and return the report."""
        catching_up = self._memory.catch_up_prompt(self._instructions)
        stop: Stop = prompts.join([catching_up, self._requests.prompt_for(self._turn.inputs)])
        command = await self._command_in_the_title() if not self._turn.journal else None
        while isinstance(stop, str):
            await self._save()
            images = images_named_in(stop, self._turn.attachments_folder) if self._session.takes_images else []
            texts = [stop or prompts.GO_ON]
            if command:
                texts, command = (
                    [*texts, command] if self._preset.reads_a_command_last else [f"{command}\n\n{stop}"],
                    None,
                )
            prompted = await self._prompter.prompt(self._session.id, texts, images)
            try:
                stop = await self._what_follows(prompted)
            except AccountError:
                await self._save()
                raise
        return stop.report

    async def _command_in_the_title(self) -> str | None:
        """Return the title as the agent would have it typed, if it is one of its slash commands or a skill's name."""
        name, _, arguments = self._turn.ticket.title.partition(" ")
        if not self._preset.command or (arguments and not name.startswith(("/", "$"))):
            return None
        with anyio.move_on_after(_SECONDS_FOR_ITS_COMMANDS):
            await self._client.has_listed_its_commands.wait()
        for offered in self._client.commands:
            if offered.lstrip("$").casefold() == name.lstrip("/$").casefold():
                return f"{'' if offered.startswith('$') else '/'}{offered} {arguments}".strip()
        return None

    async def _save(self) -> None:
        """Make a checkpoint. Nothing runs between prompts, so a call that has not ended is recorded as cut off."""
        await self._memory.save("cut_off" if self._requests.running else "finished")
        self._requests.running = []

    async def _what_follows(self, prompted: Prompted) -> Stop:
        if prompted.has_acted:
            self._memory.record_progress(self._meter.context, self._meter.model)
        self._can_start_afresh = self._can_start_afresh or prompted.has_acted
        if isinstance(prompted.stop, EndTurn):
            return prompted.stop
        if prompted.ending == "ignored a cancel":
            return EndTurn(Failed(error="The agent ignored a cancel.", transient=True))
        if prompted.ending == "gone":
            raise ProtocolError(f"The agent {await self._describe_exit()} midway.\n{self._process.tail()}".strip())
        if prompted.stop:
            return prompted.stop
        if prompted.error:
            return await self._after_an_error(prompted.error)
        if prompted.ending == "max_tokens" and not prompted.said:
            return await self._start_afresh(prompts.OUTGROWN, "The agent stopped early (max_tokens).")
        if prompted.ending not in ("end_turn", "max_tokens"):
            return EndTurn(Failed(error=f"The agent stopped early ({prompted.ending}). {prompted.said}".strip()))
        if news := await self._requests.prompt_for_new_inputs():
            return news
        if not prompted.said:
            return self._nudge(prompts.EMPTY_REPLY, "The agent keeps ending its turn without a word or a report.")
        if prompted.ending == "max_tokens" or self._was_cut_off(prompted.said):
            return self._nudge(prompts.CUT_OFF_REPLY, f"The agent's replies keep being cut off. {prompted.said}")
        return EndTurn(ready_report(prompted.said))

    def _was_cut_off(self, said: str) -> bool:
        if self._gateway and self._gateway.was_cut_off is not None:
            return self._gateway.was_cut_off
        return self._preset.hides_cut_offs and _breaks_off(said)

    async def _after_an_error(self, text: str) -> Stop:
        # Codex may resume a conversation, and find it gone only when it is prompted.
        if is_conversation_lost(text):
            return await self._start_afresh("The agent no longer has its conversation.", text)
        if trouble_in(text) == "too_long":
            return await self._start_afresh(prompts.OUTGROWN, f"{prompts.TOO_LONG_EVEN_AFRESH}\n{text}")
        if "max_output_tokens" in text:
            return self._nudge(prompts.CUT_OFF_REPLY, f"The agent's replies keep being cut off. {text}")
        report = self._failure(text)
        if report.retry_at:
            self._memory.record_limit()
        return EndTurn(report)

    async def _start_afresh(self, why: str, otherwise: str) -> Stop:
        if not self._can_start_afresh:
            self._memory.forget_session()
            return EndTurn(Failed(error=otherwise))
        try:
            await self._begin(why)
        except RequestError as error:
            return EndTurn(self._failure(text_of(error)))
        return prompts.join([self._memory.catch_up_prompt(self._instructions), prompts.GO_ON])

    def _nudge(self, prompt: str, otherwise: str) -> Stop:
        self._nudges += 1
        return prompt if self._nudges <= prompts.MOST_NUDGES else EndTurn(Failed(error=otherwise))

    async def shut_down(self) -> bool:
        """Close the connection, and say whether the agent exited by itself in time.

        An agent that is killed may lose the end of its conversation, so it gets a moment to save it.
        """
        await self._prompter.abandon(self._session.id)
        with suppress(OSError):
            await self._agent.close()
        self._process.stdin.close()
        await self._prompter.wait_for_the_end()
        try:
            with anyio.move_on_after(STOP_SECONDS):
                await self._process.wait()
                return True
            return False
        finally:
            self._reading.cancel()
            await asyncio.gather(self._reading, return_exceptions=True)

    async def record_ending(self, report: Report | None, exited_cleanly: bool) -> None:
        """Record in the journal how the turn ended, and whether the agent can be trusted to remember it."""
        if isinstance(report, Ask):
            self._memory.note(f"You asked: {report.prompt}")
        elif isinstance(report, Planned):
            self._memory.note(f"You reported this plan: {report.text}")
        elif isinstance(report, Ready):
            self._memory.note(f"You reported the work as ready: {report.summary}")
        if exited_cleanly and not isinstance(report, Failed):
            self._memory.record_clean_exit()
        await self._save()


def _breaks_off(text: str) -> bool:
    """Say whether a reply stops in the middle of a sentence or of a block of code."""
    return text.count("```") % 2 == 1 or text[-1].isalnum() or text[-1] in ",;:(-"
