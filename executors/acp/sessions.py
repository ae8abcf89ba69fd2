"""Opens the agent's conversation, which the protocol calls a session, in the right mode and with the right model."""

from contextlib import suppress
from typing import Any

from acp import PROTOCOL_VERSION, RequestError
from acp.core import ClientSideConnection
from acp.schema import ClientCapabilities, McpServerStdio
from pydantic import BaseModel

from executors.acp.client import to_json_object
from executors.acp.presets import Preset
from executors.protocol import LaunchError, Turn
from schemas.errors import suggest
from schemas.values import JsonObject


class Session:
    def __init__(
        self, agent: ClientSideConnection, turn: Turn, preset: Preset, tools: McpServerStdio, model: str | None
    ) -> None:
        self.id = ""
        self.model = model or ""
        """The model in use, if that is known."""
        self._agent, self._turn, self._preset, self._wanted = agent, turn, preset, model
        self._options: dict[str, Any] = {"cwd": str(turn.workspace), "mcp_servers": [tools], **preset.meta}
        self._capabilities: JsonObject = {}

    @property
    def takes_images(self) -> bool:
        return bool(self._capabilities.get("promptCapabilities", {}).get("image"))

    async def initialize(self) -> None:
        ours = ClientCapabilities.model_validate({"elicitation": {"form": {}}})
        theirs = to_json_object(await self._agent.initialize(PROTOCOL_VERSION, ours))
        self._capabilities = theirs.get("agentCapabilities", {})

    async def resume(self, saved: str) -> bool:
        """Return False if the agent no longer has that session."""
        response: BaseModel | None
        try:
            if "resume" in self._capabilities.get("sessionCapabilities", {}):
                response = await self._agent.resume_session(session_id=saved, **self._options)
            elif self._capabilities.get("loadSession"):
                response = await self._agent.load_session(session_id=saved, **self._options)
            else:
                return False
        except RequestError:
            return False
        self.id = saved
        await self._configure(response)
        return True

    async def begin(self) -> None:
        response = await self._agent.new_session(**self._options)
        self.id = response.session_id
        await self._configure(response)
        if self._preset.takes_a_title:
            # Otherwise it would pay its model to think of one.
            with suppress(RequestError):
                await self._agent.set_session_title(session_id=self.id, title=f"bide ticket {self._turn.ticket.id}")

    async def _configure(self, response: BaseModel | None) -> None:
        options = to_json_object(response).get("configOptions", []) if response else []
        choice = next((it for it in options if "model" in (it.get("category"), it["id"])), None)
        if self._wanted and not self._preset.model_option:
            await self._choose_model(self._wanted, choice)
        elif choice:
            self.model = str(choice["currentValue"])
        for option in (it for it in options if it["id"] == self._preset.plan_option):
            is_planning = self._turn.ticket.mode == "plan"
            if is_planning != (option["currentValue"] == "plan"):
                value = next(it["value"] for it in option["options"] if (it["value"] == "plan") == is_planning)
                await self._agent.set_config_option(session_id=self.id, config_id=option["id"], value=value)
        if self._preset.mode:
            await self._agent.set_session_mode(session_id=self.id, mode_id=self._preset.mode)

    async def _choose_model(self, wanted: str, choice: JsonObject | None) -> None:
        if choice is None:
            raise LaunchError(f"model: the agent offers no choice of model, so it cannot use {wanted!r}. Leave it out.")
        listed = [inner for outer in choice.get("options", []) for inner in outer.get("options", [outer])]
        offered = [str(option["value"]) for option in listed]
        # It may be written in another letter case, or without its provider.
        meant = [it for it in offered if wanted.casefold() in (it.casefold(), it.casefold().partition("/")[2])]
        self.model = meant[0] if len(meant) == 1 else wanted
        if self.model == choice["currentValue"]:
            return
        try:
            await self._agent.set_config_option(session_id=self.id, config_id=choice["id"], value=self.model)
        except RequestError:
            raise LaunchError(f"model: the agent does not offer {wanted!r}. {suggest(wanted, offered)}") from None
