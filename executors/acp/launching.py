"""Starts an agent's process, with bide's own tools and, in a sandbox, with its set-up and its way to its model."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import anyio
from acp import PROTOCOL_VERSION, RequestError, connect_to_agent
from acp.schema import McpServerStdio

from executors.acp.client import Client
from executors.acp.failures import text_of
from executors.acp.inside.access import Access, Circumstances, access_for
from executors.acp.inside.logins import run_outside
from executors.acp.presets import HANDSHAKE, Preset
from executors.acp.toolserver import add_relay_needs, tool_server
from executors.agents.errors import trouble_in
from executors.protocol import LaunchError, Place, Process
from executors.sandbox import NO_NEEDS, SandboxSettings

_SECONDS_FOR_A_TRIAL = 60


@dataclass(frozen=True)
class Agent:
    """An executor's settings, as they are for one turn."""

    name: str | None
    argv: Sequence[str]
    preset: Preset
    env: dict[str, str]
    instructions: str
    model: str | None
    sandbox: SandboxSettings | None
    can_nest: bool


@dataclass(frozen=True)
class Launched:
    process: Process
    tools: McpServerStdio
    access: Access | None
    """It is None without a sandbox."""


@asynccontextmanager
async def launch(
    place: Place, agent: Agent, client: Client, refreshes_its_login: bool = True
) -> AsyncIterator[Launched]:
    env, needs, access = {**os.environ, **agent.env}, NO_NEEDS, None
    async with AsyncExitStack() as stack:
        tools, socket = await stack.enter_async_context(tool_server(client.use_tool))
        variables = agent.preset.env(env)
        if agent.sandbox:
            # A program in the workspace has not been reviewed, and must never run outside.
            is_the_users = not any(Path(word).is_relative_to(place.workspace) for word in agent.argv)
            program = agent.argv if is_the_users and refreshes_its_login else ()
            given = Circumstances(
                agent.name, env, place.source, place.workspace, agent.sandbox.env, agent.can_nest, program
            )
            access = await stack.enter_async_context(access_for(given))
            without_keys = {name: value for name, value in env.items() if name not in access.plan.key_variables}
            variables = {**access.plan.variables, **agent.preset.env(without_keys | access.plan.variables)}
            needs = add_relay_needs(access.needs, socket)
        yield Launched(
            await place.start_process(agent.argv, env=variables, piped=True, quiet=True, needs=needs), tools, access
        )


async def try_to_start(place: Place, agent: Agent) -> None:
    """Open a conversation and send no prompt. An agent that only lacks a login has started well enough."""
    client, problem = Client(), None
    async with launch(place, agent, client, refreshes_its_login=False) as launched:
        process = launched.process
        connection = connect_to_agent(cast(Any, client), process.stdin, process.stdout, use_unstable_protocol=True)
        try:
            with anyio.fail_after(_SECONDS_FOR_A_TRIAL):
                await connection.initialize(PROTOCOL_VERSION)
                await connection.new_session(cwd=str(place.workspace), mcp_servers=[])
        except RequestError as error:
            problem = None if trouble_in(text_of(error)) == "login" else text_of(error)
        except (OSError, ValueError):
            problem = "It did not answer."
        finally:
            with suppress(OSError):
                await connection.close()
            await process.end()
    if problem and await run_outside(agent.argv, {**os.environ, **agent.env}, [HANDSHAKE]):
        raise LaunchError(f"{problem} {process.tail()}".strip())
