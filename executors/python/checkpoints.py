"""Saves a flow's journal and its state during a turn."""

import json

from executors.protocol import Channel
from executors.python.journal import Journal
from executors.python.typed import as_json
from schemas.actions import Actions
from schemas.values import JsonObject


class Checkpoints:
    def __init__(self, channel: Channel, journal: Journal) -> None:
        self._channel, self._journal = channel, journal
        self._saved_state = json.dumps(channel.state)
        self._has_last_state = False
        self._last_state: JsonObject | None = None

    def must_save(self, position: int) -> bool:
        """Say whether the entry has to be stored before the flow sees it, since another turn could come to another."""
        entry = self._journal.entries[position]
        may_differ = entry.get("call") in ("step", "act") or "cancelled" in entry or "timeout" in entry
        return may_differ and position >= self._journal.saved_count

    async def save(self, an_action_is_running: bool) -> None:
        state, entries = self._take_changed_state(), self._journal.take_for_a_checkpoint()
        # The gate takes one word for all the actions that it has let through, so it is told the worst.
        actions: Actions = "finished"
        if any(entry.get("call") == "act" and ("raised" in entry or "cancelled" in entry) for entry in entries):
            actions = "cut_off"
        elif an_action_is_running or self._journal.saved_count < len(self._journal.entries):
            actions = "running"
        await self._channel.checkpoint(state, entries, actions)

    def take_last_state(self) -> JsonObject | None:
        """Return the state for the turn's report, or None if it is saved. What changes after the first call is lost."""
        if not self._has_last_state:
            self._last_state, self._has_last_state = self._take_changed_state(), True
        return self._last_state

    def _take_changed_state(self) -> JsonObject | None:
        state: JsonObject = as_json(self._channel.state, "job.state")
        text = json.dumps(state)
        if text == self._saved_state:
            return None
        self._saved_state = text
        return state
