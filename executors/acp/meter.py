"""Counts the tokens and the money of one turn.

The gateway says exactly what each call of the model has used. Without one, there is only what the agent reports.
While a prompt runs, an agent says only how large each call of its model was, so the cost is an estimate. When the
prompt ends, most say what it really used, and that takes the estimate's place.
"""

from genai_prices import Usage

from executors.acp.presets import Preset
from executors.agents.prices import CHARACTERS_IN_A_TOKEN, TokenCount, list_price, price
from executors.protocol import Turn
from schemas.values import JsonObject

_SMALLEST_CONTEXT = 7000
"""An agent's own instructions and tools are about this many tokens."""


class Meter:
    def __init__(self, turn: Turn, preset: Preset) -> None:
        self.model = ""
        self.context = 0
        """How many tokens the last call of the model had."""
        self.cost = 0.0
        """The cost of the prompts that have ended in this turn."""
        self._turn, self._preset = turn, preset
        self._tokens, self._estimated = 0, 0.0
        self._charged = 0.0
        """How much of the conversation's total cost has been counted already."""
        self._exact: tuple[int, float] | None = None
        """The tokens and the cost of the replies that have come through the gateway, if any has."""
        self._lacks_a_price = False
        self._begin_prompt()

    def record_reply(self, model: str, usage: Usage) -> None:
        tokens, cost = self._exact or (0, 0.0)
        listed = list_price(model or self.model, usage)
        self._exact = tokens + int(usage.input_tokens or 0) + int(usage.output_tokens or 0), cost + (listed or 0)
        self._lacks_a_price = self._lacks_a_price or listed is None
        self._publish()

    def _begin_prompt(self) -> None:
        self._calls: list[TokenCount] = []
        self._total_reported: float | None = None
        self._written = self._returned = 0
        """The characters that the model has written, and that its tools have returned, since its last call."""
        self._is_same_call = False

    def begin_conversation(self, charged: float, context: int) -> None:
        self._charged, self.context = charged, context

    def model_wrote(self, characters: int) -> None:
        self._written += characters

    def tool_returned(self, characters: int) -> None:
        self._is_same_call = False
        if self._preset.usage == "at the end" and self._written:
            # Nothing is reported until the prompt ends, so the size of each call is worked out from its text.
            grown = (self._written + self._returned) // CHARACTERS_IN_A_TOKEN
            self._add_call(max(self.context, _SMALLEST_CONTEXT) + grown)
            self._publish()
        self._returned += characters

    def record(self, update: JsonObject) -> None:
        """Take in a `usage_update`."""
        self.model = str(update.get("_meta", {}).get("_claude/model") or self.model)
        if amount := update.get("cost", {}).get("amount"):
            self._total_reported = amount
        size = max(update["used"], 0)
        if self._is_same_call and self._preset.usage == "twice for each call":
            self._calls[-1] += TokenCount(output=max(size - self.context, 0))
            self.context = size
        elif size and size != self.context:
            self._add_call(size)
        self._publish()

    def _add_call(self, size: int) -> None:
        """Each call is sent the whole conversation, of which the earlier part is taken to be in the cache."""
        output = 0 if self._preset.usage == "twice for each call" else self._written // CHARACTERS_IN_A_TOKEN
        read = min(self.context, size)
        output = min(output, size - read)
        self._calls.append(TokenCount(fresh=size - read - output, read=read, output=output))
        self.context, self._written, self._returned, self._is_same_call = size, 0, 0, True

    def end_prompt(self, response: JsonObject | None) -> None:
        """`response` is None if the prompt ended with an error."""
        counted = self._counted_in(response or {})
        if self._preset.usage == "at the end" and self._written:
            # It reports nothing of a call in which it was stopped.
            self.tool_returned(0)
        tokens, cost, is_estimate = self._of_this_prompt(counted)
        self._tokens, self.cost = self._tokens + tokens, self.cost + cost
        self._estimated += cost if is_estimate else 0
        self._charged = self._charged + cost if self._total_reported is None else self._total_reported
        self._begin_prompt()
        self._publish()

    def _counted_in(self, response: JsonObject) -> TokenCount | None:
        """Return the tokens of the whole prompt, if its response has them."""
        rows = response.get("_meta", {}).get("quota", {}).get("model_usage") or []
        usage = response.get("usage")
        if rows:
            self.model = str(rows[0].get("model") or self.model)
        if not usage or self._preset.usage == "at the end":
            return None
        read, written = usage.get("cachedReadTokens", 0), usage.get("cachedWriteTokens", 0)
        tokens = TokenCount(usage["inputTokens"], read, written, usage["outputTokens"])
        if self._preset.counts_as_google_does:
            return TokenCount(max(tokens.fresh - read, 0), read, 0, tokens.output + usage.get("thoughtTokens", 0))
        if self._preset.usage == "twice for each call":
            # Claude's rows also have its subagents, and the calls that it makes for itself.
            beyond = sum(row["token_count"].get("totalTokens", 0) for row in rows) - tokens.total
            return tokens + TokenCount(read=max(beyond, 0))
        # An agent that bide does not know may be counting only its last call.
        is_whole = self._preset.command or tokens.total >= sum(call.total for call in self._calls)
        return tokens if is_whole else None

    def _of_this_prompt(self, counted: TokenCount | None) -> tuple[int, float, bool]:
        """Return its tokens, its cost, and whether that is an estimate."""
        tokens = sum(self._calls, TokenCount()) if counted is None else counted
        model = self._preset.priced_as.get(self.model, self.model)
        estimate = price(model, tokens, len(self._calls)) if tokens.total else 0
        total = self._total_reported
        if total is None:
            return tokens.total, estimate, True
        if total >= self._charged:
            return tokens.total, total - self._charged, False
        # The agent has forgotten some of what the conversation cost, as it does if it is killed.
        return tokens.total, min(estimate or total, total), bool(estimate)

    def _publish(self) -> None:
        tokens, cost, is_estimate = self._of_this_prompt(None)
        tokens, cost, estimated = (
            self._tokens + tokens,
            self.cost + cost,
            self._estimated + (cost if is_estimate else 0),
        )
        if self._exact:
            tokens = self._exact[0]
            # For a model with no list price, the agent may know better.
            if not (self._lacks_a_price and cost > self._exact[1]):
                cost = estimated = self._exact[1]
        self._turn.set_usage(tokens, cost, estimated)
