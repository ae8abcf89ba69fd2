"""The `acp` kind's settings and entry point. Its libraries are slow to import, so the first turn loads them."""

import os
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import anyio
from pydantic import model_validator

from executors.acp.memory import session_in
from executors.acp.presets import PRESETS, Preset, command_for
from executors.acp.settings import allow_lists
from executors.protocol import Argv, Executor, LaunchError, Locate, Place, Turn
from schemas.reports import Report
from schemas.signals import Abilities
from schemas.values import AnyCase

if TYPE_CHECKING:
    from executors.acp.launching import Agent


class Acp(Executor):
    abilities = Abilities(keeps_its_own_conversation=True, is_an_agent=True)

    agent: Annotated[Literal["claude", "codex", "opencode", "gemini"], AnyCase] | None = None
    command: Argv | None = None
    model: str | None = None
    instructions: str = ""

    @model_validator(mode="after")
    def _names_an_agent(self) -> Self:
        if not self.agent and not self.command:
            raise ValueError(f"agent: name one of {', '.join(PRESETS)}, or give a command.")
        return self

    @property
    def preset(self) -> Preset:
        return PRESETS[self.agent] if self.agent else Preset()

    def locate(self, find: Locate) -> list[str]:
        """Return the command that starts the agent. If a preset's program is missing, the error says how to install
        it.
        """
        try:
            return find(self.command or self.preset.command)
        except LaunchError:
            if self.command:
                raise
            raise LaunchError(f"{self.preset.command[0]} is not installed. Run: {self.preset.install}") from None

    def check_setup(self, project: Path, locate: Locate) -> str:
        return self.locate(locate)[0]

    def setup_warnings(self, project: Path) -> list[str]:
        warnings = []
        try:
            for warning in allow_lists(self.agent, project, {**os.environ, **self.env}):
                warnings.append(warning)
        except (OSError, ValueError) as error:
            warnings.append(str(error))
        return warnings

    def command_to_continue(self, ticket: int, journal: list[Any], sandbox_home: Path | None) -> str | None:
        session = session_in(journal, ticket)
        return command_for(self.agent, session, sandbox_home) if self.agent and session else None

    def sandbox_warnings(self, source: Path, can_nest: bool) -> list[str]:
        from executors.acp.inside.access import Circumstances, planned

        listed, env = self.sandbox.env if self.sandbox else (), {**os.environ, **self.env}
        with planned(Circumstances(self.agent, env, source, source, listed, can_nest)) as plan:
            about = {
                "These secrets have to be inside its sandbox": plan.secrets_inside,
                "Inside its sandbox it does without": plan.left_out,
            }
        return [f"{heading}: {'; '.join(dict.fromkeys(items))}." for heading, items in about.items() if items]

    def env_for_its_processes(self) -> dict[str, str]:
        """A sandbox gets none of the variables that may have a model's key. The agent is given what it needs."""
        if not (self.sandbox and self.agent and self.env):
            return self.env
        from executors.acp.inside.access import variables_with_keys

        with_keys = variables_with_keys(self.agent, {**os.environ, **self.env}, self.sandbox.env)
        return {name: value for name, value in self.env.items() if name not in with_keys}

    async def _agent_in(self, place: Place, model: str | None, is_planning: bool = False) -> "Agent":
        await anyio.to_thread.run_sync(_load_libraries)
        from executors.acp.inside.own_server import without_bide_mcp
        from executors.acp.launching import Agent

        can_nest = self.sandbox is not None and await place.can_nest_sandboxes()
        preset = self.preset.in_a_sandbox(can_nest) if self.sandbox else self.preset
        if is_planning:
            preset = preset.while_planning()
        env, folders = {**os.environ, **self.env}, (place.workspace, place.source)
        preset = await anyio.to_thread.run_sync(without_bide_mcp, preset, self.agent, env, folders)
        argv = [*self.locate(place.locate), *preset.arguments]
        if model and preset.model_option:
            argv.append(f"{preset.model_option}={model}")
        return Agent(self.agent, argv, preset, self.env, self.instructions, model, self.sandbox, can_nest)

    async def try_to_start(self, place: Place) -> None:
        agent = await self._agent_in(place, None)
        from executors.acp.launching import try_to_start

        await try_to_start(place, agent)

    async def run(self, turn: Turn) -> Report | None:
        agent = await self._agent_in(turn, turn.model or self.model, is_planning=turn.ticket.mode == "plan")
        from executors.acp.conversation import converse

        return await converse(turn, agent)


@cache
def _load_libraries() -> None:
    import_module("executors.acp.conversation")
    from executors.agents.prices import TokenCount, price

    price("", TokenCount())  # The first use reads the list of prices.
