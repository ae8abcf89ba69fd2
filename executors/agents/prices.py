"""Estimates what tokens cost, from the list prices that the genai-prices library keeps."""

from contextlib import suppress
from dataclasses import dataclass

from genai_prices import Usage, calc_price

CHARACTERS_IN_A_TOKEN = 4
"""This is roughly so for English and for code. It is used only where nothing has counted the tokens."""


@dataclass(frozen=True)
class TokenCount:
    fresh: int = 0
    """The input that was neither read from the provider's cache nor written to it."""
    read: int = 0
    written: int = 0
    output: int = 0

    @property
    def total(self) -> int:
        return self.fresh + self.read + self.written + self.output

    def __add__(self, other: "TokenCount") -> "TokenCount":
        return TokenCount(
            self.fresh + other.fresh, self.read + other.read, self.written + other.written, self.output + other.output
        )


def price(model: str, tokens: TokenCount, calls: int = 1) -> float:
    """Return the cost in dollars, or 0 for a model that has no list price.

    Some models cost more for a long request, so tokens that were spread over several `calls` are priced that way.
    """
    fresh, read, written, output = (
        round(count / max(calls, 1)) for count in (tokens.fresh, tokens.read, tokens.written, tokens.output)
    )
    usage = Usage(
        input_tokens=fresh + read + written, cache_read_tokens=read, cache_write_tokens=written, output_tokens=output
    )
    return (list_price(model, usage) or 0) * max(calls, 1)


def list_price(model: str, usage: Usage) -> float | None:
    """Return the cost of one call in dollars, or None for a model that has no list price."""
    # Agents add a provider before the name, as in `openai/gpt-5`, or a variant after it, as in `opus[1m]`.
    name = model.rpartition("/")[2].partition("[")[0]
    with suppress(LookupError, ValueError):
        return float(calc_price(usage, name).total_price)
    return None
