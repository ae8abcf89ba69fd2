"""Sends the agent one prompt, and serves it until the prompt ends or has to be cancelled."""

import asyncio
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import anyio
from acp import RequestError
from acp.core import ClientSideConnection
from acp.schema import ImageContentBlock, PromptResponse, TextContentBlock

from executors.acp.calls import Call
from executors.acp.client import Client, Incoming, Permission, Request, ToolUse, to_json_object
from executors.acp.failures import text_of
from executors.acp.meter import Meter
from executors.acp.requests import EndTurn, RequestHandler, Stop
from executors.acp.updates import PAUSE_SECONDS, Updates
from executors.agents.prompts import Image
from schemas.reports import Failed

STOP_SECONDS = 5
"""How long the agent gets to end a cancelled prompt, or to exit."""
_HEAR_A_CANCEL_SECONDS = 0.5
_FINISH_CALLS_SECONDS = 10
"""How long the calls that are already running get to finish before a prompt is cancelled."""


@dataclass(frozen=True)
class Prompted:
    """How one prompt went."""

    stop: Stop | None
    """Why bide stopped it, if it did."""
    ending: str
    """The protocol's reason for its end, or else `error`, `gone` or `ignored a cancel`."""
    said: str
    """The model's last message, if no call came after it."""
    error: str
    has_acted: bool


class Prompter:
    def __init__(
        self, agent: ClientSideConnection, client: Client, updates: Updates, requests: RequestHandler, meter: Meter
    ) -> None:
        self._agent, self._client, self._updates, self._requests, self._meter = agent, client, updates, requests, meter
        self._task: asyncio.Task[PromptResponse] | None = None
        """The prompt that is under way."""

    async def prompt(self, session: str, texts: Sequence[str], images: Sequence[Image]) -> Prompted:
        self._updates.has_acted = False
        pictures = [
            ImageContentBlock(type="image", data=b64encode(image.content).decode(), mime_type=image.media_type)
            for image in images
        ]
        blocks = [TextContentBlock(type="text", text=text) for text in texts]
        task = self._task = asyncio.create_task(self._agent.prompt(session_id=session, prompt=[*blocks, *pictures]))
        task.add_done_callback(lambda _: self._client.incoming.put_nowait(None))
        held: list[Request] = []
        stop = await self._serve(task, held, None)
        if not task.done():
            with anyio.move_on_after(_FINISH_CALLS_SECONDS):
                await self._serve(task, held, stop, while_calls_run=True)
            await self._cancel(session, held)
            with anyio.move_on_after(STOP_SECONDS):
                await self._serve(task, held, stop)
        _decline(held)
        return self._conclude(task, stop)

    def _conclude(self, task: asyncio.Task[PromptResponse], stop: Stop | None) -> Prompted:
        said, error = self._updates.end_prompt()
        response, ending = None, "ignored a cancel"
        if task.done():
            self._task = None
            try:
                response = to_json_object(task.result())
                ending = response["stopReason"]
            except RequestError as refusal:
                ending, error = "error", text_of(refusal)
            except (OSError, ValueError):
                ending = "gone"
        self._meter.end_prompt(response)
        return Prompted(stop, ending, said, error, self._updates.has_acted)

    async def _serve(
        self, task: asyncio.Task[PromptResponse], held: list[Request], stop: Stop | None, while_calls_run: bool = False
    ) -> Stop | None:
        """Handle what the agent sends until the prompt ends, or until there is a first reason to stop it.

        Every request is added to `held`, so that those left unanswered can be declined. If a `stop` is passed in,
        requests are no longer served. With `while_calls_run`, return as soon as no allowed call is running.
        """
        is_stopping, queue = stop is not None, self._client.incoming
        while not (task.done() and queue.empty()) and (self._requests.running or not while_calls_run):
            incoming = await self._next()
            match incoming:
                case None:
                    pass
                case Failed():
                    stop = stop or EndTurn(incoming)
                case dict():
                    await self._updates.record(incoming)
                case Call():
                    self._updates.record_call(incoming)
                    found = await self._requests.observe_call(incoming)
                    stop = stop or found
                case _:
                    if isinstance(incoming, Permission):
                        self._updates.record_call(incoming.call, is_asking=True)
                    elif isinstance(incoming, ToolUse):
                        self._updates.record_own_tool(incoming.name, incoming.arguments)
                    held.append(incoming)
                    if is_stopping and not while_calls_run:
                        _decline(held)
                    stop = stop or await self._requests.serve(incoming)
            if stop and not is_stopping and not task.done():
                break
        return stop

    async def _next(self) -> Incoming:
        """If the agent pauses in the middle of a line, what it has said so far is shown."""
        if self._updates.has_unshown_text:
            with anyio.move_on_after(PAUSE_SECONDS):
                return await self._client.incoming.get()
            self._updates.show_text()
        return await self._client.incoming.get()

    async def _cancel(self, session: str, held: list[Request]) -> None:
        with suppress(OSError):
            await self._agent.cancel(session_id=session)
        if self._task and any(isinstance(request, Permission) and not request.reply.done() for request in held):
            # If Claude heard the refusal before the cancel, it would pay for another call of its model.
            await asyncio.wait([self._task], timeout=_HEAR_A_CANCEL_SECONDS)
        # A tool's call is held until the prompt has ended: given a result, the model would take another step.
        _decline([request for request in held if not isinstance(request, ToolUse)])

    async def abandon(self, session: str) -> None:
        """Cancel the prompt of a turn that has been cut short, and keep what it said and what it cost."""
        task = self._task
        if task is None:
            return
        with anyio.move_on_after(STOP_SECONDS / 2):
            if not task.done():
                await self._cancel(session, [])
            while not (task.done() and self._client.incoming.empty()):
                incoming = await self._client.incoming.get()
                if isinstance(incoming, dict):
                    await self._updates.record(incoming)
                elif isinstance(incoming, Permission):
                    incoming.answer(False)
        self._conclude(task, None)

    async def wait_for_the_end(self) -> None:
        """Call this once the connection is closed, which ends any prompt that is left."""
        if self._task:
            await asyncio.gather(self._task, return_exceptions=True)


def _decline(requests: list[Request]) -> None:
    """Decline those of the requests that have no answer yet."""
    for request in requests:
        request.answer("bide has paused you. Do nothing more." if isinstance(request, ToolUse) else False)
