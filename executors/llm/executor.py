"""The `llm` kind's settings and entry point. Pydantic AI is optional and slow to import, so it is loaded on first
use.
"""

from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from executors.protocol import Executor, LaunchError, Locate, Turn
from schemas.errors import how_to_install
from schemas.reports import Report
from schemas.signals import Abilities
from schemas.text.durations import Duration

if TYPE_CHECKING:
    from pydantic_ai.models import Model


class Llm(Executor):
    abilities = Abilities(is_an_agent=True)

    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    instructions: str = ""
    command_timeout: Duration = timedelta(minutes=10)

    def check_setup(self, project: Path, locate: Locate) -> str:
        return self.connect().model_name

    def env_for_its_processes(self) -> dict[str, str]:
        """The model is called from outside, so its key has no business in a sandbox."""
        provider = self.model.partition(":")[0].partition("-")[0].upper()
        keys = [self.api_key_env, f"{provider}_API_KEY", "GEMINI_API_KEY" if provider == "GOOGLE" else None]
        if self.sandbox is None:
            return self.env
        return {name: value for name, value in self.env.items() if name not in keys or name in self.sandbox.env}

    async def run(self, turn: Turn) -> Report | None:
        model = await anyio.to_thread.run_sync(self.connect, turn.model)
        from executors.llm.loop import Loop

        async with model:
            return await Loop(turn, model, self.instructions, self.command_timeout).run()

    def connect(self, name: str | None = None) -> "Model":
        """Import the libraries and make the model. Raise LaunchError if that cannot be done."""
        try:
            import_module("executors.llm.loop")
            from executors.llm.models import make_model

            return make_model(name or self.model, self.base_url, self.api_key_env, self.env)
        except ImportError as error:
            raise LaunchError(f"{error}. {how_to_install('llm')}") from None
