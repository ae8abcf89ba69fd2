"""Runs one turn of an agent: starts it, opens its conversation, prompts it until the turn is over, and lets it exit."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

import anyio
from acp import PROTOCOL_VERSION, RequestError, connect_to_agent
from acp.schema import ClientCapabilities, McpServerStdio, PromptResponse, TextContentBlock

from executors.acp.calls import Call
from executors.acp.client import Client, Request, ToolUse, to_json_object
from executors.acp.failures import failure_report, is_conversation_lost
from executors.acp.memory import Memory
from executors.acp.needs import needs_of
from executors.acp.presets import Preset
from executors.acp.requests import EndTurn, RequestHandler, Stop
from executors.acp.toolserver import add_relay_needs, tool_server
from executors.acp.updates import Updates
from executors.agents import prompts
from executors.agents.tools import ready_report
from executors.protocol import LaunchError, Process, ProtocolError, Turn
from executors.sandbox import NO_NEEDS
from schemas.reports import Ask, Failed, Ready, Report

_START_SECONDS = 120
_FINISH_CALLS_SECONDS = 10
"""How long the calls that are already running get to finish before a prompt is cancelled."""
_STOP_SECONDS = 5
"""How long the agent gets to end a cancelled prompt, or to exit."""


async def converse(
    turn: Turn, argv: Sequence[str], agent: str | None, preset: Preset, env: Mapping[str, str], instructions: str
) -> Report | None:
    """Run the agent for one turn. Return its report, or None if the gate has suspended the turn."""
    client, full_env = Client(), {**os.environ, **env}
    async with tool_server(client.use_tool) as (tools, socket):
        needs = add_relay_needs(needs_of(agent, full_env), socket) if turn.sandboxed else NO_NEEDS
        process = await turn.start_process(argv, env=preset.env(full_env), piped=True, quiet=True, needs=needs)
        conversation = _Conversation(turn, preset, process, client)
        try:
            await conversation.open(tools)
            report = await conversation.run_prompts(instructions)
        finally:
            with anyio.CancelScope(shield=True):
                exited_cleanly = await conversation.shut_down()
    await conversation.record_ending(report, exited_cleanly)
    return report


class _Conversation:
    """The connection to one agent process, which lasts for one turn."""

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
        """Resume the ticket's session or start a new one. Raise LaunchError if the agent cannot do either."""
        try:
            with anyio.fail_after(_START_SECONDS):
                await self._open(tools)
        except RequestError as error:
            raise LaunchError(failure_report(error, self._preset, None, self._turn.now()).error) from None
        except (OSError, ValueError) as error:
            cause = (
                f"did not answer in {_START_SECONDS} s"
                if isinstance(error, TimeoutError)
                else await self._describe_exit()
            )
            raise LaunchError(f"The agent {cause}. Try its command in a terminal.\n{self._process.tail()}") from None
        self.client.discard_history()
        self._updates = Updates(self._turn, self._memory.cost if self._preset.cost_outlives_process else 0)

    async def _describe_exit(self) -> str:
        """Say how the agent went away, in words that follow "The agent"."""
        with anyio.move_on_after(2):
            return f"exited with status {await self._process.wait()}"
        return "stopped speaking the Agent Client Protocol"

    async def _open(self, tools: McpServerStdio) -> None:
        agent, saved_session = self._agent, self._memory.session
        client_capabilities = ClientCapabilities.model_validate({"elicitation": {"form": {}}})
        capabilities = to_json_object(await agent.initialize(PROTOCOL_VERSION, client_capabilities)).get(
            "agentCapabilities", {}
        )
        options: dict[str, Any] = {"cwd": str(self._turn.workspace), "mcp_servers": [tools], **self._preset.meta}
        self._session_options = options
        with suppress(RequestError):
            if saved_session and "resume" in capabilities.get("sessionCapabilities", {}):
                await agent.resume_session(session_id=saved_session, **options)
                self._session = saved_session
            elif saved_session and capabilities.get("loadSession"):
                await agent.load_session(session_id=saved_session, **options)
                self._session = saved_session
        if self._session:
            await self._set_mode()
        else:
            await self._new_session()

    async def _new_session(self) -> None:
        response = await self._agent.new_session(**self._session_options)
        self._session, self._is_fresh = response.session_id, True
        self._memory.record_session(self._session)
        if self._turn.journal:
            await self._turn.progress("The agent no longer has its conversation. A fresh one gets a recap.")
        await self._set_mode()

    async def _set_mode(self) -> None:
        if self._preset.mode:
            await self._agent.set_session_mode(session_id=self._session, mode_id=self._preset.mode)

    async def run_prompts(self, instructions: str) -> Report | None:
        """Prompt the agent again and again until something ends the turn, and return the report."""
        stop: Stop = prompts.join(
            [self._memory.catch_up_prompt(instructions), self._requests.prompt_for(self._turn.inputs)]
        )
        while isinstance(stop, str):
            await self._save()
            text = stop or prompts.GO_ON
            stop = await self._prompt(text)
            task = self._prompting
            # Codex may resume a conversation, and find it gone only when it is prompted.
            if task and task.done() and is_conversation_lost(task.exception()) and not self._is_fresh:
                await self._new_session()
                stop = prompts.join([self._memory.catch_up_prompt(instructions), text])
        return stop.report

    async def _save(self) -> None:
        """Make a checkpoint. Nothing runs between prompts, so a call that has not ended is recorded as cut off."""
        await self._memory.save("cut_off" if self._requests.running else "finished")
        self._requests.running = []

    async def _prompt(self, text: str) -> Stop:
        """Send one prompt, and serve the agent until it ends or must be cancelled. Return what happens next."""
        task = self._prompting = asyncio.create_task(
            self._agent.prompt(session_id=self._session, prompt=[TextContentBlock(type="text", text=text)])
        )
        task.add_done_callback(lambda _: self.client.incoming.put_nowait(None))
        held: list[Request] = []
        stop = await self._serve(held, None)
        if not task.done():
            with anyio.move_on_after(_FINISH_CALLS_SECONDS):
                await self._serve(held, stop, while_calls_run=True)
            await self._cancel(held)
            with anyio.move_on_after(_STOP_SECONDS):
                await self._serve(held, stop)
        _decline(held)
        said = await self._updates.flush_message()
        if not task.done():
            return (
                stop
                if isinstance(stop, EndTurn)
                else EndTurn(Failed(error="The agent ignored a cancel.", transient=True))
            )
        return await self._outcome(task, stop, said)

    async def _serve(self, held: list[Request], stop: Stop | None, while_calls_run: bool = False) -> Stop | None:
        """Handle what the agent sends until the prompt ends, or until there is a first reason to stop it.

        Every request is added to `held`, so that those left unanswered can be declined. If a `stop` is passed in,
        requests are no longer served. With `while_calls_run`, return as soon as no allowed call is running.
        """
        task, is_stopping = self._prompting, stop is not None
        assert task is not None
        while not (task.done() and self.client.incoming.empty()) and (self._requests.running or not while_calls_run):
            incoming = await self.client.incoming.get()
            match incoming:
                case None:
                    pass
                case dict():
                    await self._updates.record(incoming)
                case Call():
                    if incoming.fields.get("status") not in ("completed", "failed"):
                        await self._updates.flush_message()
                    found = await self._requests.observe_call(incoming)
                    stop = stop or found
                case _:
                    held.append(incoming)
                    if is_stopping and not while_calls_run:
                        _decline(held)
                    stop = stop or await self._requests.serve(incoming)
            if stop and not is_stopping and not task.done():
                break
        return stop

    async def _cancel(self, held: list[Request]) -> None:
        with suppress(OSError):
            await self._agent.cancel(session_id=self._session)
        # A tool's call is held until the prompt has ended: given a result, the model would take another step.
        _decline([request for request in held if not isinstance(request, ToolUse)])

    async def _outcome(self, task: asyncio.Task[PromptResponse], stop: Stop | None, said: str) -> Stop:
        """Decide what follows a prompt that has ended. `said` is the agent's last message."""
        try:
            response = task.result()
        except RequestError as error:
            return stop or EndTurn(failure_report(error, self._preset, self._updates.resets_at, self._turn.now()))
        except (OSError, ValueError):
            if isinstance(stop, EndTurn):
                return stop
            raise ProtocolError(
                f"The agent {await self._describe_exit()} midway.\n{self._process.tail()}".strip()
            ) from None
        await self._updates.end_of_prompt(response.usage.total_tokens if response.usage else 0)
        if stop:
            return stop
        if response.stop_reason != "end_turn":
            return EndTurn(Failed(error=f"The agent stopped early ({response.stop_reason}). {said}".strip()))
        return await self._requests.prompt_for_new_inputs() or EndTurn(ready_report(said))

    async def shut_down(self) -> bool:
        """Close the connection, and say whether the agent exited by itself in time.

        An agent that is killed may lose the end of its conversation, so it gets a moment to save it.
        """
        task = self._prompting
        with anyio.move_on_after(_STOP_SECONDS / 2):
            if task and not task.done():
                await self._cancel([])
                await asyncio.wait([task])
        with suppress(OSError):
            await self._agent.close()
        self._process.stdin.close()
        if task:
            await asyncio.gather(task, return_exceptions=True)
        with anyio.move_on_after(_STOP_SECONDS):
            await self._process.wait()
            return True
        return False

    async def record_ending(self, report: Report | None, exited_cleanly: bool) -> None:
        """Record in the journal how the turn ended, and whether the agent can be trusted to remember it."""
        if isinstance(report, Ask):
            self._memory.note(f"You asked: {report.prompt}")
        elif isinstance(report, Ready):
            self._memory.note(f"You reported the work as ready: {report.summary}")
        if exited_cleanly and not isinstance(report, Failed):
            self._memory.record_clean_exit(self._updates.cost)
        await self._save()


def _decline(requests: list[Request]) -> None:
    """Decline those of the requests that have no answer yet."""
    for request in requests:
        request.answer("bide has paused you. Do nothing more." if isinstance(request, ToolUse) else False)
