"""Splits text in any script into the words by which a ticket is found.

Letter case, accents and punctuation are ignored. A script that has no spaces is split into overlapping pairs of
characters, so that any part of it can be found.
"""

import unicodedata
from collections.abc import Iterator

import regex

from schemas.forms.typed import fold

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{So}--\p{P}]"
_RUNS = regex.compile(rf"(?V1)({_UNSPACED}+)|([[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+)")
_IGNORED = regex.compile("[\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u0670\ufe00-\ufe0f]")
"""Accents, the vowel marks of Hebrew and Arabic, and the marks that only choose how an emoji is drawn."""
_WITHOUT_STROKES = str.maketrans("łøđħı", "lodhi")
_WITH_AN_APOSTROPHE = regex.compile(r"\b(\w+)['’](\w+)")
_NUMBER_IN_A_WORD = regex.compile(r"(?<=\p{L})\d+")
_LONGEST_WORD = 40
_MOST_BYTES = 900_000
"""PostgreSQL can index a megabyte of different words for one ticket."""


def _runs(text: str) -> Iterator[tuple[str, str]]:
    """Yield each run of letters, as the first of the pair if its script has no spaces and otherwise as the second."""
    plain = fold(text)
    if not plain.isascii():
        plain = unicodedata.normalize("NFC", _IGNORED.sub("", unicodedata.normalize("NFD", plain)))
    for piece in dict.fromkeys(plain.translate(_WITHOUT_STROKES).split()):
        yield from [("", piece)] if piece.isascii() and piece.isalnum() else _RUNS.findall(piece, concurrent=False)


def words_to_store(*texts: str) -> str:
    """Return the different words of those texts, with spaces between them."""
    words: dict[str, None] = {}
    text = " ".join(texts)
    # With these, "dont" finds "don't" and "1.2" finds "v1.2.3".
    other_spellings = [
        *map("".join, _WITH_AN_APOSTROPHE.findall(text, concurrent=False)),
        *_NUMBER_IN_A_WORD.findall(text, concurrent=False),
    ]
    for unspaced, word in _runs(" ".join([text, *other_spellings])):
        # The last character is stored alone too, so that every character begins a word.
        pairs = [unspaced[start : start + 2] for start in range(len(unspaced))]
        words.update(dict.fromkeys(pairs or [word[:_LONGEST_WORD]]))
    return " ".join(words).encode()[:_MOST_BYTES].decode(errors="ignore").rstrip()


def words_to_find(typed: str) -> list[str]:
    """Return the beginnings of the words that a ticket must have."""
    words = []
    for unspaced, word in _runs(typed):
        pairs = [unspaced[start : start + 2] for start in range(len(unspaced) - 1)]
        words += pairs or [unspaced or word[:_LONGEST_WORD]]
    return list(dict.fromkeys(words))
