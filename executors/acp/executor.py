"""The `acp` kind. Its libraries are slow to import, so they are loaded by the first turn."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Annotated, Literal, Self

import anyio
from pydantic import model_validator

from executors.acp.presets import PRESETS, Preset
from executors.protocol import Argv, Executor, LaunchError, Turn
from schemas.reports import Report
from schemas.values import AnyCase


class Acp(Executor):
    agent: Annotated[Literal["claude", "codex", "opencode", "gemini"], AnyCase] | None = None
    command: Argv | None = None
    instructions: str = ""

    @model_validator(mode="after")
    def _names_an_agent(self) -> Self:
        if not self.agent and not self.command:
            raise ValueError(f"agent: name one of {', '.join(PRESETS)}, or give a command.")
        return self

    @property
    def preset(self) -> Preset:
        return PRESETS[self.agent] if self.agent else Preset()

    def locate(self, find: Callable[[Sequence[str]], list[str]]) -> list[str]:
        try:
            return find(self.command or self.preset.command)
        except LaunchError:
            if self.command:
                raise
            raise LaunchError(f"{self.preset.command[0]} is not installed. Run: {self.preset.install}") from None

    async def run(self, turn: Turn) -> Report | None:
        argv = self.locate(turn.locate)
        await anyio.to_thread.run_sync(import_module, "executors.acp.conversation")
        from executors.acp.conversation import converse

        preset = self.preset.in_a_sandbox() if turn.sandboxed else self.preset
        return await converse(turn, argv, self.agent, preset, self.env, self.instructions)
