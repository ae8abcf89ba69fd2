"""Serves bide's own tools over MCP. The server runs in the scheduler, so the agent starts only a relay to it."""

import asyncio
import json
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from acp.schema import McpServerStdio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from executors.acp.calls import SERVER
from executors.agents.tools import OWN_TOOLS
from executors.interpreter import BARE_PYTHON
from executors.sandbox import Needs
from schemas import sizes
from schemas.errors import BideError
from schemas.text.cutting import repaired_json
from schemas.values import JsonObject

_RELAY = Path(__file__).with_name("relay.py")
UseTool = Callable[[str, JsonObject], Awaitable[str]]


@asynccontextmanager
async def tool_server(use_tool: UseTool) -> AsyncIterator[tuple[McpServerStdio, Path]]:
    """Run the server. Yield the command with which an agent starts the relay, and the socket that it connects to."""
    server, tasks = _server(use_tool), set[asyncio.Task[None]]()

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.add(asyncio.create_task(_serve(server, reader, writer)))

    with tempfile.TemporaryDirectory(prefix="bide-") as private_folder:
        path = f"{private_folder}/mcp"
        listener = await asyncio.start_unix_server(connected, path, limit=sizes.LINE)
        try:
            yield (
                McpServerStdio(name=SERVER, command=str(BARE_PYTHON), args=["-I", "-S", str(_RELAY), path], env=[]),
                Path(path),
            )
        finally:
            listener.close()
            for task in tasks:
                task.cancel()


def add_relay_needs(needs: Needs, socket: Path) -> Needs:
    """Return the needs with what a sandboxed agent requires to start the relay and reach the socket."""
    return replace(needs, programs=(*needs.programs, BARE_PYTHON), read=(*needs.read, _RELAY), sockets=(socket,))


def _server(use_tool: UseTool) -> Server[Any]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        definitions = {name: tool.definition() for name, tool in OWN_TOOLS.items()}
        return types.ListToolsResult(
            tools=[
                types.Tool(name=name, description=description, input_schema=schema)
                for name, (description, schema) in definitions.items()
            ]
        )

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            text, is_error = await use_tool(call.name, call.arguments or {}), False
        except BideError as error:
            text, is_error = error.message, True
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=is_error)

    return Server(SERVER, on_list_tools=list_tools, on_call_tool=call_tool)


class _TextFile:
    """Wraps a socket as the text file that `stdio_server` expects."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def __aiter__(self) -> AsyncIterator[str]:
        async for line in self._reader:
            text = line.decode(errors="replace")
            # The library cannot read half of a character, and would leave the call unanswered.
            with suppress(ValueError, RecursionError):
                text = json.dumps(repaired_json(json.loads(text)))
            yield text

    async def write(self, text: str) -> None:
        self._writer.write(text.encode())

    async def flush(self) -> None:
        await self._writer.drain()


async def _serve(server: Server[Any], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    file = cast(Any, _TextFile(reader, writer))
    try:
        with suppress(ExceptionGroup):  # The agent has hung up.
            async with stdio_server(file, file) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
    finally:
        writer.close()
