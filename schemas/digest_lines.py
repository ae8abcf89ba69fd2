"""Fits a digest into a number of lines, in the same words for every front end."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from schemas.digest import Digest, Item

_MOST_HOLDS, _MOST_EXECUTORS = 2, 3


@dataclass(frozen=True)
class Section:
    name: str
    """The name of its list in the digest."""
    heading: str
    items: list[Item]
    """Those that there is room for."""


def period_of(digest: Digest) -> str:
    return f"From {_moment(digest.since)} to {_moment(digest.until)}"


def _moment(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def headline(digest: Digest) -> str:
    counts = {"landed": digest.landed, "waiting": digest.waiting, "failed": digest.failed, "under way": digest.running}
    words = [f"{len(items):,} {name}" for name, items in counts.items()]
    return ", ".join([*words, f"cost {digest.cost:.2f}"] if digest.cost else words)


def notes_on(digest: Digest) -> Iterator[str]:
    """Yield what is held, and who spent the money."""
    yield from (hold.describe() for hold in digest.holds[:_MOST_HOLDS])
    spenders = sorted((digest.executors or {}).items(), key=lambda pair: -pair[1].cost)
    tokens = sum(spent.tokens for _, spent in spenders)
    if digest.cost or tokens:
        shares = [f"{name} {spent.cost:.2f}" for name, spent in spenders[:_MOST_EXECUTORS]]
        shares += [f"{len(spenders) - _MOST_EXECUTORS} more"] if len(spenders) > _MOST_EXECUTORS else []
        yield f"Cost {digest.cost:.2f} for {tokens:,} tokens ({', '.join(shares)})"


def sections_of(digest: Digest, lines: int) -> list[Section]:
    """A heading takes one of the `lines`, and so does an item. The sections share them evenly, as far as they need."""
    lists = {
        "waiting": ("Waiting for you", digest.waiting, Counter(str(item.kind) for item in digest.waiting)),
        "failed": ("Failed", digest.failed, Counter[str]()),
        "landed": ("Landed", digest.landed, Counter[str]()),
        "finished": ("Finished, with nothing to land", digest.finished, Counter[str]()),
        "stopped": ("Stopped", digest.stopped, Counter[str]()),
        "running": ("Under way", digest.running, Counter(item.phase.rpartition("/")[2] for item in digest.running)),
    }
    sizes = {name: len(items) for name, (_, items, _) in lists.items() if items}
    room, shown = max(lines - len(sizes), 0), Counter[str]()
    for row in range(room):
        for name, size in sizes.items():
            if size > row and shown.total() < room:
                shown[name] += 1
    sections = []
    for name, size in sizes.items():
        title, items, kinds = lists[name]
        heading = f"{title}: {size:,}"
        if len(kinds) > 1:
            heading += f" ({', '.join(f'{kind} {count:,}' for kind, count in kinds.most_common())})"
        if shown[name] < size:
            heading += f", {size - shown[name]:,} not shown"
        sections.append(Section(name, heading, items[: shown[name]]))
    return sections
