"""Cards at the extremes of size stay within each chat's limits, and say what they leave out."""

import json
from bisect import bisect
from datetime import UTC, datetime

import pytest
from slack_sdk.errors import SlackObjectFormationError

from orchestrator.lifecycle.view import with_replies
from orchestrator.sources.cards import LEFT_OUT, TOO_LONG, fits, parts_of
from orchestrator.sources.chat import controls
from orchestrator.sources.feishu import cards as feishu
from orchestrator.sources.slack import blocks as slack
from orchestrator.sources.source import Post
from schemas.actions import Action, Similar
from schemas.attentions import Attention
from schemas.plans import Plan
from schemas.text.escapes import visible
from schemas.tickets import Card, Ticket
from schemas.work import Changes, CheckResult, Diff, Work
from support.chats import check_blocks, check_message, check_view, within
from support.waits import form_of

WEB = f"https://{'b' * 240}.example"
every_letter = pytest.mark.parametrize("letter", ["x", "汉", "😀", '"', "\U000e0100"], ids=lambda it: hex(ord(it)))
"""They take from one byte to a dozen on a card."""


def card_of(kind, on, letter, diff=None, obstacle="", **fields):
    known = {"id": "999999999.999999999", "ticket": 999999999, "strength": "hard", "rule": "default"}
    known |= {"title": letter * 1000, "prompt": letter * 20_000, "opened_at": datetime.now(UTC)}
    attention = with_replies(Attention(kind=kind, on=on, **known | fields))
    ticket = Ticket.model_construct(id=attention.ticket, executor="w", model=letter * 500, on=list(range(1, 100)))
    effect = "A message does not accept the work. It sends the work back for changes."
    return Card.model_construct(attention=attention, ticket=ticket, diff=diff, obstacle=obstacle, message_effect=effect)


def drawn(card):
    """Check the card and its dialogs against the limits, and return the text that each chat shows."""
    post = Post("k" * 32, card=card)
    blocks = slack.message(post, WEB)["blocks"]
    check_message(blocks)
    for reply in set(controls.buttons_of(card)) & set(slack.OPEN_A_DIALOG):
        check_view(slack.dialog(card, reply))
    content = feishu.content(post, WEB)
    assert len(json.dumps(content, ensure_ascii=False).encode()) < 29_000
    return [
        "".join(it["text"] for it in within(blocks) if isinstance(it.get("text"), str)),
        "".join(it.get("content", "") for it in within(json.loads(content))),
    ]


def largest(card_with):
    """Return the greatest length for which the card can still be approved."""
    return bisect(range(1, controls.ROOM), False, key=lambda length: not fits(card_with(length), controls.ROOM))


def test_the_validators_notice_a_block_that_is_too_long():
    with pytest.raises(SlackObjectFormationError):
        check_blocks([{"type": "section", "text": {"type": "plain_text", "text": "x" * 3001}}])


@every_letter
@pytest.mark.parametrize("arguments", [1, 20])
def test_an_action_is_whole_or_cannot_be_approved(letter, arguments):
    def card_with(length):
        args = {f"a{number}": letter * length for number in range(arguments)}
        action = Action(tool="shell", args=args, description=letter * 5000)
        return card_of("approval", "action", letter, action=action, may_have_run=True)

    length = largest(card_with)
    whole, cut = card_with(length), card_with(length + 1)
    assert all(text.count(visible(letter * length)) >= arguments and TOO_LONG not in text for text in drawn(whole))
    assert all(TOO_LONG in text for text in drawn(cut))
    assert "approve" in controls.buttons_of(whole) and controls.buttons_of(cut) == ["reject"]


@pytest.mark.parametrize(("length", "is_offered"), [(800, True), (4000, False)])
def test_approving_similar_is_offered_only_with_all_that_it_allows(length, is_offered):
    similar = (Similar(command="z" * length),)
    card = card_of("approval", "action", "x", action=Action(tool="shell", args={"a": "y" * 5900}), similar=similar)
    assert ("similar" in controls.buttons_of(card)) == is_offered
    assert all(("z" * length in text) == is_offered for text in drawn(card))


@every_letter
@pytest.mark.parametrize("tickets", [0, 100])
def test_a_plan_is_whole_or_cannot_be_approved(letter, tickets):
    def card_with(length):
        parts = [
            {"key": str(number), "title": "t", "body": f"b{number}.", "executor": "w"} for number in range(tickets)
        ]
        plan = Plan(text=letter * length, tickets=parts)
        return card_of("plan", "plan", letter, plan=plan, attempts=tuple(range(1, 11)))

    length = largest(card_with)
    whole, cut = card_with(length), card_with(length + 1)
    for text in drawn(whole):
        assert visible(letter * length) in text and all(f"b{number}." in text for number in range(tickets))
    assert all(TOO_LONG in text and "stops the others" in text for text in drawn(cut))
    assert controls.buttons_of(whole) == ["approve", "reject"] and controls.buttons_of(cut) == ["reject"]


@every_letter
def test_a_review_keeps_its_buttons_and_says_where_it_is_cut(letter):
    long, paths = letter * 5000, [f"{'p' * 200}{number}" for number in range(40)]
    reasons = dict.fromkeys(paths, long)
    changes = Changes(snapshot="", paths=paths, lines=1, left_aside=[long], weakened_tests=reasons, sensitive=reasons)
    checks = [CheckResult(name=f"check{number}", passed=False, output=long) for number in range(5)]
    diff = "".join(f"diff --git a/{it} b/{it}\n--- a/{it}\n+++ b/{it}\n@@ -1 +1 @@\n-a\n+b\n" for it in paths)
    facts = {"work": Work(summary=long, checks=checks, changes=changes), "target": "main", "attempts": (1, 2)}
    card = card_of("review", "ready", letter, Diff(whole=diff), long, **facts)
    for text in drawn(card):
        for said in ("FAILING", "in its own words", "sends it to main", "stops the others", "bide diff", "Reject"):
            assert said in text
    (summary,) = [part for part in parts_of(card, controls.ROOM) if part.is_quoted]
    assert summary.text.endswith(LEFT_OUT)


@every_letter
@pytest.mark.parametrize(("fields", "options"), [(20, 5), (1, 100), (21, 1), (1, 101)])
def test_a_form_is_drawn_or_the_card_says_where_to_answer(letter, fields, options):
    field = {"type": "string", "title": letter * 3000, "description": letter * 3000}
    field["enum"] = [f"{number}{letter * 200}" for number in range(options)]
    card = card_of("question", "question", letter, form=form_of(**{f"f{number}": field for number in range(fields)}))
    is_offered = "answer" in controls.buttons_of(card)
    assert is_offered == (fields <= 20 and options <= 100)
    in_slack, in_feishu = drawn(card)
    assert ("on its page" in in_slack) != is_offered
    assert ("on its page" in in_feishu) != ("Answer" in in_feishu)
