"""Finds tickets by the words in their titles, executors and labels."""

from collections.abc import Callable

from orchestrator.store.store import Store
from schemas.typed import fold

Matcher = Callable[[int, str], bool]
"""Says whether a ticket, together with some more text about it, has all the words."""


class Search:
    """Each ticket's words are read once and kept, since they never change."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._words: dict[int, str] = {}

    async def matcher(self, typed: str) -> Matcher:
        wanted = fold(typed).split()
        if not wanted:
            return lambda _ticket, _more: True
        for ticket, text in await self._store.overview.words(after=max(self._words, default=0)):
            self._words[ticket] = f"{self._words.get(ticket, f'#{ticket}')} {fold(text)}"

        def matches(ticket: int, more: str) -> bool:
            text = f"{self._words.get(ticket, '')} {more[:500].casefold()}"
            return all(word in text for word in wanted)

        return matches
