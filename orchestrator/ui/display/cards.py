"""Draws an Attention as a card, with all that a person needs to reply.

If any of what is being approved is left out, the card says so.
"""

import json
import shlex
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.text import Text

from orchestrator.ui.display import diffs
from orchestrator.ui.display.markdown import markdown
from orchestrator.ui.display.review import Review
from orchestrator.ui.display.terminal import one_line, output, plain
from orchestrator.ui.display.views import MARKS, TONES, ago, local
from schemas.actions import Action, describe_similar
from schemas.attentions import MAY_HAVE_RUN, Attention
from schemas.forms import forms
from schemas.reviews import (
    ITS_CLAIM,
    evidence_of,
    on_top_of,
    one_of_several,
    plan_in_markdown,
    warnings_about,
    what_approving_a_plan_does,
    where_it_goes,
)
from schemas.text.cutting import CUT, beginning
from schemas.text.escapes import as_text
from schemas.tickets import Card
from schemas.work import CheckResult, Diff, Work

_AT_THE_DEADLINE = {"expire": "expires", "proceed": "proceeds", "refuse": "is refused"}
_DIFF_LINES, _OUTPUT_LINES, _BODY_LINES = 400, 20, 12
HAND_EDITS = "These changes were made by hand after the work was offered, so approving leaves them out."
RUNS_AGAIN = "Unless you reply while the connection is held, that is stopped, and may be run again from its start."


def card_panel(card: Card, verbose: bool = False) -> Panel:
    attention = card.attention
    title = Text.assemble((f"{attention.id} {attention.kind}", "bold yellow"), "  ", one_line(attention.title))
    body = Group(*card_body(card, True, verbose))
    return Panel(body, title=title, title_align="left", border_style="yellow", expand=False)


def card_body(card: Card, with_fields: bool, verbose: bool = False) -> Iterator[RenderableType]:
    """Yield the parts of a card. Without `with_fields`, leave the form's fields for the caller to draw."""
    attention = card.attention
    if attention.may_have_run:
        yield plain(MAY_HAVE_RUN, "bold red")
    if attention.action:
        yield from _action(attention.action)
        if attention.similar:
            yield plain(offer(attention), "cyan")
    elif attention.on == "submit":
        yield plain(f"Let this ticket start on {card.ticket.executor}? {attention.prompt}", "bold")
        yield from (plain(as_text(part)) for part in (card.ticket.body, card.ticket.data) if part)
    elif attention.kind in ("failed", "delivery"):
        yield output(attention.prompt)
    elif attention.plan:
        yield from _what_was_asked(card.ticket.body)
        yield markdown(plan_in_markdown(attention.plan))
        yield plain(what_approving_a_plan_does(attention.plan), "cyan")
    elif attention.work:
        yield evidence_line(attention.work)
        yield Text()
        yield from _what_was_asked(card.ticket.body)
        if attention.work.summary:
            yield plain(ITS_CLAIM, "dim")
        yield markdown(attention.prompt)
    else:
        yield plain(attention.prompt, "bold")
    if attention.work:
        yield from _work(attention.work)
        for attached in attention.work.attachments:
            yield plain(
                f"It attached {attached.name}: bide attachment {attention.ticket} {shlex.quote(attached.name)}", "cyan"
            )
        yield from (plain(warning, "yellow") for warning in warnings_about(attention))
    if attention.attempts:
        yield plain(f"{one_of_several(attention)} To see them side by side: bide compare {attention.ticket}", "cyan")
    if attention.work and card.ticket.on:
        yield plain(on_top_of(card.ticket.on), "cyan")
    if attention.target:
        yield plain(where_it_goes(attention), "cyan")
    if card.diff:
        yield from _changes(Review(card.diff, card.comments), attention.ticket)
    if card.hand_edits:
        yield Text()
        yield plain(f"{HAND_EDITS} To include them: bide check {attention.ticket}", "bold yellow")
        yield diffs.first_lines(Review(Diff(whole=card.hand_edits)), _DIFF_LINES, "git diff, in its workspace")
    if card.obstacle:
        yield plain(card.obstacle, "bold red")
    yield from (plain(text) for text in about_the_form(attention))
    if attention.form and with_fields:
        yield from (Text.assemble("  ", describe_field(field)) for field in forms.fields(attention.form))
    for message in card.unread:
        yield Text.assemble(plain(f"Unread, from {message.by}: ", "magenta"), plain(message.text))
    if verbose or not waits_as_usual(attention):
        yield Text()
        yield plain(why(attention), "dim")


def waits_as_usual(attention: Attention) -> bool:
    """Say whether `why` would tell a person nothing that they do not expect."""
    return attention.rule == "default" and not (attention.reason or attention.deadline or attention.until)


def evidence_line(work: Work) -> Text:
    return Text("  ").join(plain(f"{MARKS[it.tone]} {it.text}", TONES[it.tone]) for it in evidence_of(work))


def about_the_form(attention: Attention) -> list[str]:
    """Return the title and the description of its form, where it has them."""
    texts = [str((attention.form or {}).get(key, "")) for key in ("title", "description")]
    return [text for text in texts if text and text != attention.prompt]


def offer(attention: Attention) -> str:
    """Say what else a person allows by approving similar actions."""
    return f"Approving similar also allows, for the rest of this ticket: {describe_similar(attention.similar)}."


def effect_of_a_message(open_cards: Sequence[Card]) -> str:
    return " ".join(dict.fromkeys(card.message_effect for card in open_cards))


def fate_of_a_note(card: Card) -> str:
    """Say who will read a note that is sent with a reply to this card."""
    with_approval = "approve" in card.passes_note_on or "resume" in card.passes_note_on
    with_rejection = "reject" in card.passes_note_on
    if with_rejection and not with_approval:
        return "optional; the executor gets it only if you ask for changes"
    if with_approval and not with_rejection and "reject" in card.attention.replies:
        return "optional; the executor gets it only if you approve"
    return "for the executor, optional" if with_approval else "for the ticket's history, optional"


def why(attention: Attention) -> str:
    """Say how long the Attention will wait, and what decided that."""
    until = "until you reply"
    if attention.deadline:
        until += f" or until {local(attention.deadline)}"
    sentences = [f"It waits {until}, {_because(attention)}."]
    if attention.reason:
        sentences.append(attention.reason)
    if attention.deadline and attention.on_timeout:
        then = "is tried again" if attention.kind == "delivery" else _AT_THE_DEADLINE[attention.on_timeout]
        sentences.append(f"If nobody has replied by then, it {then}.")
    if attention.until:
        sentences.append(f"The executor withdraws the question at {local(attention.until)}.")
    sentences.append(f"It opened {ago(attention.opened_at)} ago, at {local(attention.opened_at)}.")
    return " ".join(sentences)


def _because(attention: Attention) -> str:
    if attention.on == "pause":
        return "because it was paused"
    if attention.rule == "default":
        return "because no rule covers it"
    return f"because of the rule {attention.rule}"


def describe_field(field: forms.FormField) -> Text:
    """Return a line with a form field's name, the values that it takes, and what it is for."""
    about = [forms.expected(field)]
    if field.secret:
        about.append("hidden")
    if field.default is not None:
        about.append(f"default {forms.MASK if field.secret else as_text(field.default)}")
    elif not field.required:
        about.append("optional")
    titles = [f"{option.value} = {option.title}" for option in field.options if option.title != str(option.value)]
    is_titled = field.title.casefold() != field.name.replace("_", " ").casefold() and field.title != field.name
    explanation = ". ".join(filter(None, [field.title if is_titled else "", field.description, "; ".join(titles)]))
    return Text.assemble(
        plain(field.name, "cyan"), plain(f" ({'; '.join(about)})", "dim"), plain(f" {explanation}".rstrip())
    )


def _action(action: Action) -> Iterator[RenderableType]:
    yield Text.assemble("It wants to use ", plain(action.tool, "bold"))
    for name, value in action.args.items():
        yield Text.assemble(plain(f"  {name}: ", "cyan"), plain(as_text(value).replace("\n", "\n    "), "bold"))
    if action.description:
        yield Text.assemble((about_its_description(action), "dim"), plain(action.description.replace("\n", "\n    ")))
    if action.during:
        yield Text.assemble(("While running: ", "dim"), plain(action.during.replace("\n", "\n    "), "bold"))
        yield plain(RUNS_AGAIN, "dim")
    if action.diff and action.diff not in action.args.values():
        yield Text()
        yield diffs.whole_diff(action.diff)


def about_its_description(action: Action) -> str:
    """bide itself describes a connection, and the executor any other action."""
    return "" if action.during else "In its own words: "


def rest_of_the_result(work: Work) -> object:
    """Return the result without what the summary already says, or None if that leaves nothing."""
    result = work.result
    if isinstance(result, dict) and (work.summary or "exit_code" in result):
        rest = {name: it for name, it in result.items() if not (isinstance(it, str) and it.strip() == work.summary)}
        # That a command succeeded goes without saying once its work is offered.
        return None if rest in ({}, {"exit_code": 0}) else rest
    return None if result in (work.summary, "") else result


def result_of(work: Work) -> str:
    result = rest_of_the_result(work)
    if result is None:
        return ""
    return result if isinstance(result, str) else json.dumps(result, indent=2, ensure_ascii=False)


def _what_was_asked(body: str) -> Iterator[RenderableType]:
    lines = beginning(body.strip(), 2000).splitlines()
    if lines:
        shown = [*lines[:_BODY_LINES], CUT] if len(lines) > _BODY_LINES else lines
        yield plain("Asked: " + "\n       ".join(shown), "dim")
        yield Text()


def _work(work: Work) -> Iterator[RenderableType]:
    if result := result_of(work):
        yield plain(result)
    for check in work.checks:
        if not check.passed:
            yield plain(f"What {check.name} printed:", "bold red")
            yield output("\n".join(check.output.splitlines()[-_OUTPUT_LINES:]), "dim")
        if check.base_output is not None:
            yield plain(fails_on_the_base(check, work), "bold yellow")
            yield output("\n".join(check.base_output.splitlines()[-_OUTPUT_LINES:]), "dim")


def fails_on_the_base(check: CheckResult, work: Work) -> str:
    if check.base:
        return f"{check.name} also fails without this work, on the branch as it is now ({check.base:.12}):"
    base = f" ({work.changes.base:.12})" if work.changes and work.changes.base else ""
    return f"{check.name} also fails without this work, on the commit that it started from{base}:"


def _changes(review: Review, ticket: int) -> Iterator[RenderableType]:
    yield Text()
    if review.is_since_review:
        yield plain(f"Since your last review (the whole diff: bide diff {ticket} --all):", "cyan")
    if not review.files:
        yield plain("No file has changed.", "yellow")
    if len(review.files) > 1:
        headings = [Text.assemble("  ", diffs.file_heading(review, file)) for file in review.files]
        yield Text("\n").join([Text(review.totals(), "bold"), *headings, Text()])
    if review.files or review.elsewhere:
        yield diffs.first_lines(review, _DIFF_LINES, f"bide diff {ticket}", folds=True)
