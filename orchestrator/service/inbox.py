"""The open Attentions: their order, their groups, and the card that shows each one."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from orchestrator.lifecycle.masking import for_people
from orchestrator.lifecycle.reply_table import effect_of_a_message, replies_that_pass_a_note_on
from orchestrator.lifecycle.rules.verdicts import cannot_go_on_if_refused
from orchestrator.lifecycle.state import TicketState
from orchestrator.lifecycle.view import with_replies
from orchestrator.project import Project
from orchestrator.service.attentions import find_attention, how_it_closed, why_not_open
from orchestrator.service.tickets import matcher, view_in_full, views_of
from orchestrator.store.store import Store
from schemas.attentions import Attention, split_id
from schemas.comments import QuotedComment
from schemas.forms.forms import secret_names
from schemas.inputs import Message
from schemas.tickets import Card, Scope, Ticket, TicketFilter

LARGEST_GROUP = 25
"""A group is no larger than this, so that its card can list every ticket."""


@dataclass(frozen=True)
class Group:
    """One Attention, or several that are so alike that one reply can decide them all."""

    attentions: tuple[Attention, ...]
    holds_up: int
    """How many idle tickets wait for these, directly or through others."""


def one_for_each_task(attentions: Iterable[Attention]) -> list[Attention]:
    """Keep only the first of the attempts at one task, so that they are one row. It says which the others are."""
    firsts: dict[object, Attention] = {}
    for attention in attentions:
        firsts.setdefault(attention.attempts or attention.id, attention)
    return list(firsts.values())


class Inbox:
    def __init__(self, project: Project) -> None:
        self._project, self._store = project, project.store

    async def oldest_first(
        self, label: str | None = None, limit: int | None = None, after: str | None = None, scope: Scope | None = None
    ) -> list[Attention]:
        """List them for a program. This order never changes, so `after`, the last of the page before, is safe."""
        last = await self.attention(after) if after else None
        found = await self._store.reads.open_attentions(label, limit, last, scope)
        return [with_replies(attention) for attention in found]

    async def most_urgent_first(self, label: str | None, limit: int, skip: Collection[str] = ()) -> list[Attention]:
        """List them for a person: what holds up most tickets comes first, and then the oldest."""
        backlog = await _Backlog.read(self._store)
        ids = [(ticket, f"{ticket}.{number}") for ticket, number in await self._store.overview.open_ids(label)]
        ids.sort(key=lambda pair: -backlog.behind([pair[0]]))
        page = [(ticket, id) for ticket, id in ids if id not in skip][:limit]
        tickets = await views_of(self._project, await self._store.reads.some({ticket for ticket, _ in page}))
        found = {attention.id: attention for ticket in tickets for attention in ticket.attentions}
        return [found[id] for _, id in page if id in found]

    def live(self) -> "LiveInbox":
        return LiveInbox(self._store)

    async def attention(self, id: str) -> Attention:
        """Return the Attention, whether it is open or not."""
        return await find_attention(self._store, id)

    async def open_attention(self, id: str) -> Attention:
        attention = await self.attention(id)
        if attention.status != "pending":
            raise await why_not_open(self._store, attention.ticket, attention.number)
        return attention

    async def how_it_closed(self, id: str) -> str:
        return await how_it_closed(self._store, await self.attention(id))

    async def hand_edits(self, attention: Attention) -> str:
        """Return what a review's worktree has now that approving the review would leave out."""
        if not (attention.work and attention.work.changes):
            return ""
        _, cards = await self.cards(attention.ticket)
        return next((card.hand_edits for card in cards if card.attention.id == attention.id), "")

    async def last_comments(self, ticket: int) -> tuple[QuotedComment, ...]:
        """Return those with which its last review was sent back. Unlike `cards`, this runs no git."""
        return _last_comments(await self._store.reads.ticket(ticket))

    async def cards(self, ticket: int) -> tuple[Ticket, list[Card]]:
        """Return the ticket, and a card for each of its open Attentions."""
        reads = self._store.reads
        state = await reads.ticket(ticket)
        shown = await view_in_full(self._project, state)
        inputs, _ = await reads.inputs_and_journal(state, state.counts.inputs_read, state.counts.journal)
        unread = tuple(for_people(item, state.secrets) for item in inputs if isinstance(item, Message) and item.text)
        has_changes = any(attention.work and attention.work.changes for attention in shown.attentions)
        diff, edits, obstacle = None, "", ""
        if has_changes:
            from orchestrator.service import reviews  # It needs git, which is slow to import.

            diff = await reads.diff(ticket)
            edits, obstacle = (
                await reviews.hand_edits(self._project, state),
                await reviews.obstacle(self._project, state),
            )
        return shown, [
            Card(
                attention=attention,
                ticket=shown,
                unread=unread,
                diff=diff if attention.work else None,
                comments=_last_comments(state) if attention.work else (),
                hand_edits=edits if attention.work else "",
                obstacle=obstacle if attention.work else "",
                message_effect=effect_of_a_message(state, attention),
                passes_note_on=replies_that_pass_a_note_on(state, attention),
                rejection_stops_it=cannot_go_on_if_refused(wait.signal),
            )
            for attention, wait in zip(shown.attentions, state.pending.waits, strict=True)
        ]


def _last_comments(ticket: TicketState) -> tuple[QuotedComment, ...]:
    worktree = ticket.run.worktree
    return tuple(for_people(it, ticket.secrets) for it in worktree.comments) if worktree else ()


class LiveInbox:
    """The whole inbox in groups, for a screen that redraws it often. Each Attention is read only once."""

    def __init__(self, store: Store) -> None:
        self.open: dict[str, Attention] = {}
        """The open Attentions by their ids, oldest first, as of the last `refresh`."""
        self._store = store
        self._likeness: dict[str, str] = {}

    async def refresh(self) -> bool:
        """Read what has opened and closed, and say whether anything is new."""
        ids = {f"{ticket}.{number}": ticket for ticket, number in await self._store.overview.open_ids()}
        known, likeness = dict(self.open), dict(self._likeness)
        for ticket in await self._store.reads.some({ticket for id, ticket in ids.items() if id not in known}):
            for wait in ticket.pending.waits:
                known[wait.attention.id] = with_replies(for_people(wait.attention, ticket.secrets))
                # This is taken before masking, since two actions that differ only in a password are not alike.
                likeness[wait.attention.id] = _likeness(wait.attention)
        has_news = any(id in known and id not in self.open for id in ids)
        self.open = {id: known[id] for id in ids if id in known}
        self._likeness = {id: likeness[id] for id in self.open}
        return has_news

    def alike(self, ids: Iterable[str]) -> list[str]:
        """Return those of these that are open, and that one reply could decide together with the first that is."""
        are_open = [id for id in ids if id in self.open]
        return [id for id in are_open if self._likeness[id] == self._likeness[are_open[0]]]

    async def groups(
        self, words: str = "", apart: Collection[str] = (), pinned: Group | None = None, scope: Scope | None = None
    ) -> list[Group]:
        """Return the groups that have these words, with what holds up most tickets first, and then the oldest.

        The Attentions in `apart` each stand alone. `pinned` is on screen, so it keeps exactly its members.
        """
        matches, backlog = await matcher(self._store, words), await _Backlog.read(self._store)
        visible = set(await self._store.reads.finding.numbers(TicketFilter(scope=scope))) if scope else None
        taken = {attention.id for attention in pinned.attentions} if pinned else set()
        members: list[list[Attention]] = []
        filling: dict[str, list[Attention]] = {}
        tasks = {attention.attempts for attention in pinned.attentions} if pinned else set()
        split = {split_id(id)[0] for id in apart}
        for id, attention in self.open.items():
            if id in taken or (visible is not None and attention.ticket not in visible):
                continue
            if words and not matches(attention.ticket, f"{id} {attention.kind} {attention.prompt}"):
                continue
            if attention.attempts and attention.attempts in tasks and not {*attention.attempts} & split:
                continue
            tasks.add(attention.attempts)
            likeness = id if id in apart else self._likeness[id]
            if likeness not in filling or len(filling[likeness]) == LARGEST_GROUP:
                filling[likeness] = []
                members.append(filling[likeness])
            filling[likeness].append(attention)
        groups = [Group(tuple(group), backlog.behind((it.ticket for it in group), visible)) for group in members]
        if pinned:
            groups.append(pinned)
        return sorted(groups, key=lambda group: (-group.holds_up, group.attentions[0].opened_at))


def _likeness(attention: Attention) -> str:
    """Return text that is equal for the Attentions that one reply could decide together."""
    if attention.action:
        action = attention.action
        return f"{action.digest()} {attention.rule} {action.during} {attention.similar} {attention.may_have_run}"
    # A password is for the ticket that asks for it.
    if attention.kind == "question" and not secret_names(attention.form):
        return json.dumps([attention.prompt, attention.form], sort_keys=True)
    return attention.id


class _Backlog:
    """Which idle tickets wait for which others, as dependants or as parents."""

    def __init__(self, pairs: Iterable[tuple[int, int]]) -> None:
        self._waiting_for = defaultdict[int, list[int]](list)
        for ticket, waiter in pairs:
            self._waiting_for[ticket].append(waiter)

    @classmethod
    async def read(cls, store: Store) -> "_Backlog":
        return cls(await store.overview.held_up())

    def behind(self, tickets: Iterable[int], visible: set[int] | None = None) -> int:
        """Count the tickets that cannot go on until one of these has. With `visible`, only those are counted."""
        found, to_visit = set[int](), list(tickets)
        while to_visit:
            new = set(self._waiting_for.get(to_visit.pop(), ())) - found
            found |= new
            to_visit += new
        return len(found if visible is None else found & visible)
