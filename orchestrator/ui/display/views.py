"""Draws tickets, the inbox and history for a terminal."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from orchestrator.ui.display.tables import PlainTable
from orchestrator.ui.display.terminal import one_line, output, plain
from schemas.actors import BIDE
from schemas.attentions import Attention
from schemas.events import Event
from schemas.reviews import evidence_of
from schemas.text.durations import roughly
from schemas.text.escapes import as_text
from schemas.tickets import Ticket, link_of
from schemas.usage import Usage
from schemas.work import QueueEntry, Work

_PHASE_STYLES = {
    "ended/succeeded": "green",
    "ended/failed": "red",
    "person/failed": "bold red",
    "person/delivery": "bold red",
    "person": "bold yellow",
    "working": "cyan",
}
_EVENT_STYLES = {"asked": "bold yellow", "notified": "bold magenta", "refused": "red", "ended": "bold", "judged": "dim"}
_PROGRAM_OUTPUT = ("printed", "progressed", "reported", "checked")
MARKS = {"good": "✓", "unknown": "?", "doubtful": "!", "bad": "✗"}
TONES = {"good": "green", "unknown": "dim", "doubtful": "yellow", "bad": "bold red"}
_NARROW_BELOW = 72
ONLY_NOTED = "Your text is kept in the ticket's history. The executor does not get it."


def is_line(item: object) -> bool:
    """Say whether the item is simple text, as opposed to a table, a panel or another layout."""
    return isinstance(item, str | Text)


def phase_style(phase: str) -> str:
    return _PHASE_STYLES.get(phase) or _PHASE_STYLES.get(phase.partition("/")[0], "dim")


def ago(moment: datetime) -> str:
    """Return roughly how long ago that moment was, without the word "ago"."""
    return roughly(datetime.now(UTC) - moment)


def local(moment: datetime) -> str:
    """Return the moment as a date and a time in this machine's time zone."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def outcome(what: str, ticket: Ticket) -> Text:
    """Return what to show after a command: `what` it did, the ticket's phase, and any open Attentions."""
    line = Text.assemble(plain(what), f" Ticket {ticket.id} is ", (ticket.phase, phase_style(ticket.phase)), ".")
    if ticket.attentions:
        opened = ", ".join(f"{attention.id} ({attention.kind})" for attention in ticket.attentions)
        line.append(f" Open: {opened}.\nNext: bide show {ticket.id}")
    elif ticket.phase == "idle" and ticket.queue_status:
        line.append_text(plain(f" It waits for {ticket.waiting_for}."))
    return line


def at_work(counts: dict[str, int]) -> str:
    """Say how many tickets are working, queued and idle, given the count for each phase."""
    return f"{counts.get('working', 0)} working, {counts.get('working/queued', 0)} queued, {counts.get('idle', 0)} idle"


def summary(counts: dict[str, int]) -> Text:
    """Return the line of `at_work`, with the number of tickets that wait for a person."""
    waiting = sum(count for phase, count in counts.items() if phase.startswith("person"))
    text, style = f"{waiting} waiting for you", ""
    if waiting:
        text += " (bide inbox)"
        style = "bold yellow"
    return Text.assemble(f"{at_work(counts)}, ", (text, style), ".")


def table(*columns: str, wide: Sequence[str] = ()) -> Table:
    """Make a table with no borders. The `wide` columns are the ones that shrink when the terminal is narrow."""
    drawn = PlainTable()
    for column in columns:
        drawn.add_column(column, no_wrap=column not in wide, max_width=80)
    return drawn


def _without(drawn: Table, *headers: str) -> Table:
    """This makes a new table, because Rich pads each column by the place that it was given when it was added."""
    kept = [column for column in drawn.columns if column.header not in headers]
    smaller = PlainTable(*kept)
    smaller.rows = drawn.rows
    return smaller


def _fit_to_width(drawn: Table, width: int, *optional: str) -> Table:
    """Drop the `optional` columns on a narrow terminal, so that the others stay readable."""
    return _without(drawn, *optional) if width < _NARROW_BELOW else drawn


def ticket_table(tickets: Sequence[Ticket], width: int) -> Table:
    drawn = table("ID", "PHASE", "EXECUTOR", "REPO", "TITLE", "COST", "SINCE", "LATEST", wide=("TITLE", "LATEST"))
    for branches, ticket in as_a_tree(tickets):
        drawn.add_row(
            str(ticket.id),
            Text(ticket.phase, phase_style(ticket.phase)),
            one_line(ticket.executor),
            one_line(ticket.repo or ""),
            Text.assemble((branches, "dim"), one_line(ticket.title), no_wrap=True, overflow="ellipsis"),
            cost(ticket.usage),
            ago(ticket.updated_at),
            one_line(latest(ticket), "dim"),
        )
    if not any(ticket.repo for ticket in tickets):
        drawn = _without(drawn, "REPO")
    if not any(ticket.usage.cost for ticket in tickets):
        drawn = _without(drawn, "COST")
    return _fit_to_width(drawn, width, "EXECUTOR", "SINCE")


def as_a_tree(tickets: Sequence[Ticket]) -> Iterator[tuple[str, Ticket]]:
    """Yield each ticket with the tree lines to draw before it. It comes under its parent, if that is in the list."""
    children: dict[int | None, list[Ticket]] = {ticket.id: [] for ticket in tickets}
    roots: list[Ticket] = []
    for ticket in tickets:
        children.get(ticket.parent, roots).append(ticket)
    stack = [("", "", root) for root in reversed(roots)]
    while stack:
        branches, trunk, ticket = stack.pop()
        yield branches, ticket
        for index, child in enumerate(reversed(children[ticket.id])):
            is_last_child = index == 0
            if is_last_child:
                stack.append((trunk + "└ ", trunk + "  ", child))
            else:
                stack.append((trunk + "├ ", trunk + "│ ", child))


def origin(ticket: Ticket) -> Iterator[Text]:
    """For a fork, yield lines that say what had already run and what was not restored."""
    if forked := ticket.forked:
        for heading, items in (
            ("Already ran, and cannot be undone:", forked.ran),
            ("Not restored:", forked.not_restored),
        ):
            if items:
                yield plain(heading, "bold")
            yield from (plain(f"  {item}") for item in items)


def latest(ticket: Ticket) -> str:
    """Return the ticket's latest news: its first open Attention, what it waits for, or its last activity."""
    if ticket.attentions:
        return f"{ticket.attentions[0].id} {gist(ticket.attentions[0])}"
    return f"waits for {ticket.waiting_for}" if ticket.waiting_for else ticket.activity


def gist(attention: Attention) -> str:
    """Return what to show of an Attention in a row."""
    if attention.plan:
        count = len(attention.plan.tickets)
        return (f"{count} ticket{'s' * (count > 1)}: " if count else "") + attention.prompt.lstrip("# ")
    if attention.work and attention.work.changes:
        return brief_evidence(attention.work).plain
    return f"MAY HAVE RUN: {attention.prompt}" if attention.may_have_run else attention.prompt


def brief_evidence(work: Work) -> Text:
    """Return the size of the work and its evidence in a few words, with the worst first."""
    facts = sorted((it for it in evidence_of(work) if it.brief), key=lambda it: -list(MARKS).index(it.tone))
    words = [Text(f"{MARKS[it.tone]}{it.brief}", TONES[it.tone]) for it in facts]
    return Text(" ", no_wrap=True, overflow="ellipsis").join(
        [Text(work.changes.size() if work.changes else ""), *words]
    )


def gist_line(attention: Attention) -> Text:
    if attention.attempts:
        return one_line(f"{len(attention.attempts)} attempts: bide compare {attention.ticket}", "bold magenta")
    return brief_evidence(attention.work) if attention.work and attention.work.changes else one_line(gist(attention))


def kind_of(attention: Attention) -> Text:
    if attention.work and not all(check.passed for check in attention.work.checks):
        return Text("failing review", "red")
    return Text(attention.kind, "bold red" if attention.may_have_run else "yellow")


def inbox_table(attentions: Sequence[Attention], width: int) -> Table:
    drawn = table("ID", "KIND", "WAITING", "TICKET", "PROMPT", wide=("TICKET", "PROMPT"))
    for attention in attentions:
        kind = kind_of(attention)
        drawn.add_row(attention.id, kind, ago(attention.opened_at), one_line(attention.title), gist_line(attention))
    return _fit_to_width(drawn, width, "WAITING")


def cost(used: Usage) -> str:
    """A `~` marks an estimate."""
    return f"{'~' if used.estimated > 0 else ''}${used.cost:.2f}" if used.cost else ""


def usage(used: Usage) -> str:
    cost = f"cost {used.cost:.2f} (an estimate)" if used.estimated > 0 else f"cost {used.cost:.2f}"
    counts = [f"{used.tokens:,} tokens" if used.tokens else "", cost if used.cost else ""]
    return ", ".join(filter(None, counts))


def answer(ticket: Ticket) -> Iterator[RenderableType]:
    from orchestrator.ui.display.markdown import markdown  # It is slow to import.

    result = ticket.result_for_people
    yield markdown(result if isinstance(result, str) else ticket.summary or as_text(result))


def details(ticket: Ticket, verbose: bool = False) -> Iterator[RenderableType]:
    yield Text.assemble(
        (f"Ticket {ticket.id}: ", "bold"), plain(ticket.title, "bold"), "  ", (ticket.phase, phase_style(ticket.phase))
    )
    has_answered = ticket.mode == "ask" and ticket.phase == "ended/succeeded"
    for name, text in facts(ticket, verbose).items():
        if not (has_answered and name in ("Result", "Latest")):
            yield Text.assemble((f"{name:<10} ", "dim"), plain(text.replace("\n", "\n" + " " * 11)))
    if has_answered:
        yield Text()
        yield from answer(ticket)


def queue_table(entries: Sequence[QueueEntry]) -> Table:
    drawn = table("ID", "INTO", "STATUS", "TITLE", "WAITS FOR", wide=("TITLE", "WAITS FOR"))
    for entry in entries:
        target = f"{entry.repo}: {entry.target}" if entry.repo else entry.target or ""
        status = entry.status.replace("_", " ")
        drawn.add_row(str(entry.ticket), one_line(target), status, one_line(entry.title), one_line(entry.reason))
    return drawn


def facts(ticket: Ticket, verbose: bool = False) -> dict[str, str]:
    """Return the text of each of the ticket's details by its heading, leaving out those that are empty."""
    replies = None
    if ticket.unread:
        replies = f"{ticket.unread} of {ticket.inputs} inputs not yet read by the executor"
    elif ticket.inputs and verbose:
        replies = "every input has reached the executor"
    known = {
        "Executor": ticket.executor,
        "Repository": ticket.repo,
        "Model": ticket.model,
        "Labels": ", ".join(ticket.labels),
        "Priority": ticket.priority,
        "Link": link_of(ticket.data),
        "Key": ticket.key if ticket.key != link_of(ticket.data) else None,
        "After": ", ".join(map(str, ticket.after)),
        "Built on": ", ".join(map(str, ticket.on)),
        "Attempts": ", ".join(map(str, ticket.attempts)),
        "Parent": ticket.parent,
        "Fork of": ticket.forked and ticket.forked.attention,
        "Submitted": f"{local(ticket.created_at)} ({ago(ticket.created_at)} ago)",
        "Workspace": ticket.mode == "work" and ticket.workspace,
        "Host": verbose and ticket.host,
        "Branch": ticket.branch,
        "Base": ticket.base,
        "Pull": ticket.pull_request and ticket.pull_request.url,
        "Undoes": ticket.undoes and f"ticket {ticket.undoes}",
        "Undone by": ticket.undone_by and f"ticket {ticket.undone_by}",
        "Reverted": ticket.reverted_by_hand,
        "Turns": ticket.turns,
        "Usage": usage(ticket.usage),
        "Body": ticket.body,
        "Plan": verbose and ticket.plan,
        "Attached": ", ".join(ticket.attachments),
        "Data": ticket.data,
        "State": ticket.state,
        "Result": ticket.result_for_people if ticket.phase.startswith("ended") else None,
        "Replies": replies,
        "Waits for": ticket.waiting_for,
        "Latest": None if ticket.attentions else ticket.activity,
    }
    texts = {name: as_text(value).strip() for name, value in known.items() if value}
    return {name: _at_most(text, 4000) for name, text in texts.items()}


def _at_most(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}… (cut short here: the ticket's JSON has all of it)"


def next_step(ticket: Ticket) -> str:
    """Return the command that a person is most likely to want next for this ticket."""
    if ticket.phase in ("ended/failed", "ended/cancelled"):
        return f"bide retry {ticket.id}"
    if ticket.mode == "ask" and ticket.phase == "ended/succeeded":
        return f'bide retry {ticket.id} --say "..."'
    if ticket.wakes_on_message:
        return f'bide say {ticket.id} "..."'
    return f"bide log {ticket.id}" + ("" if ticket.phase.startswith("ended") else " --follow")


def is_routine(event: Event) -> bool:
    """Say whether it is only a default verdict, whose effect the next event tells anyway."""
    return event.type == "judged" and event.data.get("verdict", {}).get("rule") == "default"


def author(event: Event) -> str:
    """Return who did it, or nothing where that goes without saying."""
    if event.by == str(BIDE) or event.type in ("printed", "progressed", "reported"):
        return ""
    return f"{event.by}, a bot" if event.data.get("human") is False else event.by


def told(event: Event, text: str | None = None) -> str:
    """Return an event's text, or other words for it, with what was edited or attached."""
    lines = [event.text if text is None else text]
    if edit := event.data.get("edit"):
        lines += [f"Edited first, so that {name} is: {as_text(value)}" for name, value in edit.items()]
    if attached := event.data.get("attachments"):
        lines.append(f"Attached: {', '.join(attached)}")
    return "\n".join(filter(None, lines))


def event_line(event: Event, console: Console, with_ticket: bool = False) -> Text:
    """Draw one event of history, with its time, its type, its text and its author."""
    today = event.at.astimezone().date() == datetime.now().date()
    stamp = f"{event.at.astimezone():%H:%M:%S}" if today else local(event.at)
    start = Text.assemble((f"{stamp} ", "dim"), f"#{event.ticket:<3} " if with_ticket else "")
    start.append(f"{event.type:<11} ", _EVENT_STYLES.get(event.type, ""))
    text = f"{event.attention} {told(event)}" if event.attention and event.type != "judged" else told(event)
    draw = output if event.type in _PROGRAM_OUTPUT else plain
    body = draw(text.strip(), "dim" if event.type in ("printed", "judged") else "")
    by = f" (by {author(event)})" if author(event) else ""
    body = Text.assemble(body, plain(by if body else by.lstrip(), "dim"))
    room = console.width - len(start)
    lines = body.wrap(console, room) if console.is_terminal and room >= 20 else body.split()
    # Later lines are indented, so that a line that an executor printed can never pass for an event.
    return start + Text("\n" + " " * len(start)).join(lines)
