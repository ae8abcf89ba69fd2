"""Draws the lines of a diff. A page has the first of them, and fetches each later file when it is unfolded."""

import json

from markupsafe import Markup

from orchestrator.ui.display.review import Review
from orchestrator.ui.display.syntax import pieces_of
from schemas.diffs import FileDiff, Hunk
from schemas.text.escapes import visible

LINES_AT_FIRST, _LONGEST_QUOTATION = 2000, 500
_KINDS = {"+": "added", "-": "removed", " ": "same", "": "remark"}


def drawn_at_once(review: Review) -> set[FileDiff]:
    drawn, room = set(), LINES_AT_FIRST
    for file in review.files:
        size = sum(len(hunk.lines) for hunk in file.hunks)
        if size <= room and not review.starts_folded(file):
            drawn.add(file)
            room -= size
    return drawn


def line(file: FileDiff, hunk: Hunk, index: int) -> Markup:
    """Its numbers are drawn from attributes, so that copying the code leaves them out."""
    mark, old, new, written = hunk.lines[index]
    code = Markup("").join(
        Markup('<span class="{}">{}</span>').format(kind, visible(text)) if kind else visible(text)
        for kind, text in pieces_of(file.path, hunk)[index]
    )
    numbers = Markup('<span class="numbers" data-old="{}" data-new="{}" data-code="{}"></span>').format(
        old or "", new or "", json.dumps(written[:_LONGEST_QUOTATION])
    )
    return Markup('<div class="line {}">{}<code>{}{}</code></div>').format(_KINDS[mark], numbers, mark, code)
