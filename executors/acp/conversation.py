"""One turn of an agent: start it, find its conversation, prompt it until the turn is over, and let it leave."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

import anyio
from acp import PROTOCOL_VERSION, RequestError, connect_to_agent
from acp.schema import ClientCapabilities, McpServerStdio, PromptResponse, TextContentBlock

from executors.acp.calls import Call
from executors.acp.client import Client, Request, ToolUse, plain
from executors.acp.failures import failure, is_lost
from executors.acp.memory import Memory
from executors.acp.needs import needs_of
from executors.acp.presets import Preset
from executors.acp.requests import End, RequestHandler, Stop
from executors.acp.toolserver import tool_server, with_the_relay
from executors.acp.updates import Updates
from executors.agents import prompts
from executors.agents.tools import finished
from executors.protocol import LaunchError, Process, ProtocolError, Turn
from executors.sandbox import NO_NEEDS
from schemas.reports import Ask, Failed, Ready, Report

_TO_START = 120
_TO_FINISH_CALLS = 10
"""Seconds for calls that are running beside the one that stops the prompt."""
_TO_LEAVE = 5


async def converse(
    turn: Turn, argv: Sequence[str], agent: str | None, preset: Preset, env: Mapping[str, str], instructions: str
) -> Report | None:
    client, outside = Client(), {**os.environ, **env}
    async with tool_server(client.use_tool) as (tools, socket):
        needs = with_the_relay(needs_of(agent, outside), socket) if turn.sandboxed else NO_NEEDS
        process = await turn.start_process(argv, env=preset.env(outside), piped=True, quiet=True, needs=needs)
        conversation = _Conversation(turn, preset, process, client)
        try:
            await conversation.open(tools)
            report = await conversation.talk(instructions)
        finally:
            with anyio.CancelScope(shield=True):
                left_in_order = await conversation.leave()
    await conversation.remember(report, left_in_order)
    return report


class _Conversation:
    def __init__(self, turn: Turn, preset: Preset, process: Process, client: Client) -> None:
        self.client = client
        self._turn, self._preset, self._process = turn, preset, process
        self._agent = connect_to_agent(
            cast(Any, self.client), process.stdin, process.stdout, use_unstable_protocol=True
        )
        self._memory = Memory(turn)
        self._requests = RequestHandler(turn, self._memory, preset.asks_about)
        self._session, self._is_fresh = "", False
        self._prompting: asyncio.Task[PromptResponse] | None = None

    async def open(self, tools: McpServerStdio) -> None:
        try:
            with anyio.fail_after(_TO_START):
                await self._open(tools)
        except RequestError as error:
            raise LaunchError(failure(error, self._preset, None, self._turn.now()).error) from None
        except (OSError, ValueError) as error:
            cause = f"did not answer in {_TO_START} s" if isinstance(error, TimeoutError) else await self._fate()
            raise LaunchError(f"The agent {cause}. Try its command in a terminal.\n{self._process.tail()}") from None
        self.client.forget()
        self._updates = Updates(self._turn, self._memory.cost if self._preset.cost_outlives_process else 0)

    async def _fate(self) -> str:
        with anyio.move_on_after(2):
            return f"exited with status {await self._process.wait()}"
        return "stopped speaking the Agent Client Protocol"

    async def _open(self, tools: McpServerStdio) -> None:
        agent, known = self._agent, self._memory.session
        ours = ClientCapabilities.model_validate({"elicitation": {"form": {}}})
        its = plain(await agent.initialize(PROTOCOL_VERSION, ours)).get("agentCapabilities", {})
        terms: dict[str, Any] = {"cwd": str(self._turn.workspace), "mcp_servers": [tools], **self._preset.meta}
        self._terms = terms
        with suppress(RequestError):
            if known and "resume" in its.get("sessionCapabilities", {}):
                await agent.resume_session(session_id=known, **terms)
                self._session = known
            elif known and its.get("loadSession"):
                await agent.load_session(session_id=known, **terms)
                self._session = known
        await (self._set_mode() if self._session else self._begin())

    async def _begin(self) -> None:
        self._session, self._is_fresh = (await self._agent.new_session(**self._terms)).session_id, True
        self._memory.begin(self._session)
        if self._turn.journal:
            await self._turn.progress("The agent no longer has its conversation. A fresh one gets a recap.")
        await self._set_mode()

    async def _set_mode(self) -> None:
        if self._preset.mode:
            await self._agent.set_session_mode(session_id=self._session, mode_id=self._preset.mode)

    async def talk(self, instructions: str) -> Report | None:
        stop: Stop = prompts.join([self._memory.missed(instructions), self._requests.tell(self._turn.inputs)])
        while isinstance(stop, str):
            await self._save()
            stop, task = await self._prompt(text := stop or prompts.GO_ON), self._prompting
            # Codex may resume a conversation, and find it gone only when it is prompted.
            if task and task.done() and is_lost(task.exception()) and not self._is_fresh:
                await self._begin()
                stop = prompts.join([self._memory.missed(instructions), text])
        return stop.report

    async def _save(self) -> None:
        """Between prompts nothing runs, so a call that never ended was cut off."""
        await self._memory.save("cut_off" if self._requests.running else "finished")
        self._requests.running = []

    async def _prompt(self, text: str) -> Stop:
        task = self._prompting = asyncio.create_task(
            self._agent.prompt(session_id=self._session, prompt=[TextContentBlock(type="text", text=text)])
        )
        task.add_done_callback(lambda _: self.client.sent.put_nowait(None))
        held: list[Request] = []
        stop = await self._serve(held, None)
        if not task.done():
            with anyio.move_on_after(_TO_FINISH_CALLS):
                await self._serve(held, stop, while_calls_run=True)
            await self._cancel(held)
            with anyio.move_on_after(_TO_LEAVE):
                await self._serve(held, stop)
        _turn_away(held)
        said = await self._updates.end_of_speech()
        if not task.done():
            return stop if isinstance(stop, End) else End(Failed(error="The agent ignored a cancel.", transient=True))
        return await self._outcome(task, stop, said)

    async def _serve(self, held: list[Request], stop: Stop | None, while_calls_run: bool = False) -> Stop | None:
        """Until the prompt ends, or something first calls for a stop. After one, requests are only held."""
        task, is_stopping = self._prompting, stop is not None
        assert task is not None
        while not (task.done() and self.client.sent.empty()) and (self._requests.running or not while_calls_run):
            match sent := await self.client.sent.get():
                case None:
                    pass
                case dict():
                    await self._updates.see(sent)
                case Call():
                    if sent.facts.get("status") not in ("completed", "failed"):
                        await self._updates.end_of_speech()
                    found = await self._requests.see(sent)
                    stop = stop or found
                case _:
                    held.append(sent)
                    if is_stopping and not while_calls_run:
                        _turn_away(held)
                    stop = stop or await self._requests.serve(sent)
            if stop and not is_stopping and not task.done():
                break
        return stop

    async def _cancel(self, held: list[Request]) -> None:
        with suppress(OSError):
            await self._agent.cancel(session_id=self._session)
        # A tool's call is held until the prompt has ended: given a result, the model would take another step.
        _turn_away([request for request in held if not isinstance(request, ToolUse)])

    async def _outcome(self, task: asyncio.Task[PromptResponse], stop: Stop | None, said: str) -> Stop:
        try:
            response = task.result()
        except RequestError as error:
            return stop or End(failure(error, self._preset, self._updates.resets_at, self._turn.now()))
        except (OSError, ValueError):
            if isinstance(stop, End):
                return stop
            raise ProtocolError(f"The agent {await self._fate()} midway.\n{self._process.tail()}".strip()) from None
        await self._updates.end_of_prompt(response.usage.total_tokens if response.usage else 0)
        if stop:
            return stop
        if response.stop_reason != "end_turn":
            return End(Failed(error=f"The agent stopped early ({response.stop_reason}). {said}".strip()))
        return await self._requests.news() or End(finished(said))

    async def leave(self) -> bool:
        """An agent that is killed may lose the end of its conversation, so it gets a moment to save it."""
        task = self._prompting
        with anyio.move_on_after(_TO_LEAVE / 2):
            if task and not task.done():
                await self._cancel([])
                await asyncio.wait([task])
        with suppress(OSError):
            await self._agent.close()
        self._process.stdin.close()
        if task:
            await asyncio.gather(task, return_exceptions=True)
        with anyio.move_on_after(_TO_LEAVE):
            await self._process.wait()
            return True
        return False

    async def remember(self, report: Report | None, left_in_order: bool) -> None:
        if isinstance(report, Ask):
            self._memory.note(f"You asked: {report.prompt}")
        elif isinstance(report, Ready):
            self._memory.note(f"You reported the work as ready: {report.summary}")
        if left_in_order and not isinstance(report, Failed):
            self._memory.settle(self._updates.cost)
        await self._save()


def _turn_away(requests: list[Request]) -> None:
    for request in requests:
        request.answer("bide has paused you. Do nothing more." if isinstance(request, ToolUse) else False)
