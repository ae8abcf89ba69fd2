"""What an agent says and uses as it works, passed on to the ticket's history."""

from datetime import UTC, datetime

from executors.protocol import Turn
from schemas.values import JsonObject


class Updates:
    def __init__(self, turn: Turn, cost: float) -> None:
        self.cost = cost
        """The agent's running total."""
        self.last_said = ""
        self.resets_at: datetime | None = None
        self._turn = turn
        self._unshown = ""
        self._context = self._counted = 0

    async def see(self, update: JsonObject) -> None:
        await self._turn.progress("")
        if update["sessionUpdate"] == "agent_message_chunk":
            self._unshown += (text := update["content"].get("text", ""))
            self.last_said += text
            whole, _, self._unshown = self._unshown.rpartition("\n\n")
            await self._turn.progress(whole)
        elif update["sessionUpdate"] == "usage_update":
            await self._count(update)

    async def _count(self, update: JsonObject) -> None:
        # Each call of the model is sent the whole context, so a new size is that many more tokens.
        tokens = 0 if update["used"] == self._context else update["used"]
        total = max(update.get("cost", {}).get("amount", 0), self.cost)
        await self._turn.usage(tokens, total - self.cost)
        self._context, self._counted, self.cost = update["used"], self._counted + tokens, total
        quota = update.get("_meta", {}).get("_claude/rateLimit", {})
        if quota.get("status") == "rejected" and quota.get("resetsAt"):
            self.resets_at = datetime.fromtimestamp(quota["resetsAt"], UTC)

    async def end_of_speech(self) -> str:
        await self._turn.progress(self._unshown)
        said, self.last_said, self._unshown = self.last_said, "", ""
        return said.strip()

    async def end_of_prompt(self, tokens: int) -> None:
        await self._turn.usage(max(tokens - self._counted, 0))
        self._counted = 0
