"""Keeps a ticket's text from acting as a mention or a command where it is posted."""

import re

BREAK = "\u200b"
"""A space with no width."""
_COULD_ACT = re.compile(r"(?m)(?<=[@<!])(?=\S)|^(?=/)")


def inert(text: str) -> str:
    """For a service that has no way to post plain text. It looks the same, but must not be copied."""
    return _COULD_ACT.sub(BREAK, text)


def fenced(text: str) -> str:
    """Return a block of code for Markdown. It is indented, since bots look for commands at the start of a line."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join(f" {line}" for line in [fence, *re.split(r"\r\n?|\n", text), fence])
