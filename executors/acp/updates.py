"""Passes on what an agent says, and the tokens and money that it uses, to the ticket's history."""

from datetime import UTC, datetime

from executors.protocol import Turn
from schemas.values import JsonObject


class Updates:
    def __init__(self, turn: Turn, cost: float) -> None:
        self.cost = cost
        """The total cost that the agent has reported so far."""
        self._message = ""
        self.resets_at: datetime | None = None
        """When the agent's quota resets, if it has said that the quota is spent."""
        self._turn = turn
        self._unshown = ""
        self._context_size = self._tokens_counted = 0

    async def record(self, update: JsonObject) -> None:
        """Pass on one update. Text goes to the history in whole paragraphs, and any update is a sign of life."""
        await self._turn.progress("")
        if update["sessionUpdate"] == "agent_message_chunk":
            text = update["content"].get("text", "")
            self._unshown += text
            self._message += text
            paragraphs, _, self._unshown = self._unshown.rpartition("\n\n")
            await self._turn.progress(paragraphs)
        elif update["sessionUpdate"] == "usage_update":
            await self._count_usage(update)

    async def _count_usage(self, update: JsonObject) -> None:
        # Each call of the model is sent the whole context, so a new size is that many more tokens.
        tokens = 0 if update["used"] == self._context_size else update["used"]
        total = max(update.get("cost", {}).get("amount", 0), self.cost)
        await self._turn.usage(tokens, total - self.cost)
        self._context_size, self._tokens_counted, self.cost = update["used"], self._tokens_counted + tokens, total
        quota = update.get("_meta", {}).get("_claude/rateLimit", {})
        if quota.get("status") == "rejected" and quota.get("resetsAt"):
            self.resets_at = datetime.fromtimestamp(quota["resetsAt"], UTC)

    async def flush_message(self) -> str:
        """Add the rest of the agent's current message to the history, and return the whole message."""
        await self._turn.progress(self._unshown)
        said, self._message, self._unshown = self._message, "", ""
        return said.strip()

    async def end_of_prompt(self, tokens: int) -> None:
        """Count whatever part of the prompt's total `tokens` the updates have not counted already."""
        await self._turn.usage(max(tokens - self._tokens_counted, 0))
        self._tokens_counted = 0
