"""What every front end says on a review, besides the executor's summary and the diff."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from schemas.attentions import Attention
from schemas.plans import Plan
from schemas.work import Work

ITS_CLAIM = "The executor says, in its own words:"
_MOST_NAMED = 3


class Fact(NamedTuple):
    """One piece of evidence."""

    tone: Literal["good", "unknown", "doubtful", "bad"]
    brief: str
    """A word or two for a row of the inbox. It is empty if the fact is not worth that room."""
    text: str


def evidence_of(work: Work) -> list[Fact]:
    """Return what bide has measured about the work, in the order in which a card says it."""
    facts, changes = list(_of_the_checks(work)), work.changes
    if changes is None:
        return facts
    if changes.tests_notice:
        facts.append(Fact("good", "tested", "its tests fail without it"))
    elif changes.tests_notice is False:
        facts.append(Fact("doubtful", "untested", changes.why_tests_notice))
    elif work.checks_ran():
        facts.append(Fact("unknown", "", f"unknown whether its tests notice it: {changes.why_tests_notice}"))
    if changes.weakened_tests is None or changes.sensitive is None:
        return [*facts, Fact("unknown", "", "unknown whether it weakens tests or touches sensitive files")]
    if changes.weakened_tests:
        facts.append(Fact("bad", "weakens tests", f"weakens {_listed(changes.weakened_tests)}"))
    if changes.sensitive:
        facts.append(Fact("doubtful", "sensitive", f"look closely at {_listed(changes.sensitive)}"))
    is_plain = not (changes.weakened_tests or changes.sensitive)
    return [*facts, Fact("good", "", "no weakened test or sensitive file found")] if is_plain else facts


def in_a_line(work: Work) -> str:
    """Return the evidence as plain text, for a chat or a notification."""
    return "; ".join(fact.text for fact in evidence_of(work))


def _of_the_checks(work: Work) -> Iterator[Fact]:
    if failing := [check.name for check in work.checks if not check.passed]:
        yield Fact("bad", "failing", f"{', '.join(failing)} {'is' if len(failing) == 1 else 'are'} FAILING")
    if passed := [check.name for check in work.checks if check.passed]:
        yield Fact("good", "" if failing or not work.checks_ran() else "passed", f"{', '.join(passed)} passed")
    if not work.checks_ran():
        yield Fact("doubtful", "no check", "No check ran on this work. Add one to bide.toml")


def _listed(files: Mapping[str, str]) -> str:
    named = ", ".join(f"{path} ({why})" for path, why in list(files.items())[:_MOST_NAMED])
    return named + (f" and {len(files) - _MOST_NAMED} more" if len(files) > _MOST_NAMED else "")


def where_it_goes(attention: Attention) -> str:
    return f"Approving sends it to {attention.target}."


def one_of_several(attention: Attention) -> str:
    others = ", ".join(str(number) for number in attention.attempts if number != attention.ticket)
    return f"This is one of {len(attention.attempts)} attempts. Approving it stops the others: {others}."


def on_top_of(tickets: Sequence[int]) -> str:
    named = f"ticket{'s' * (len(tickets) > 1)} {', '.join(map(str, tickets))}"
    return f"It is built on the work of {named}, and goes in after that. Only its own change is shown."


def plan_in_markdown(plan: Plan) -> str:
    """Return all of the plan, with each of its tickets."""
    parts = [plan.text]
    for ticket in plan.tickets:
        after = f", after {', '.join(ticket.after)}" if ticket.after else ""
        parts += ["---", f"**Ticket {ticket.key}: {ticket.title}** (by {ticket.executor}{after})", ticket.body]
    return "\n\n".join(filter(None, parts))


def what_approving_a_plan_does(plan: Plan) -> str:
    if not plan.tickets:
        return "Approving starts the work, which then comes back for review."
    return f"Approving makes {len(plan.tickets)} ticket{'s' * (len(plan.tickets) > 1)}, each with a review of its own."


def warnings_about(attention: Attention) -> Iterator[str]:
    """Say what a person could not tell from the diff."""
    work = attention.work
    if work is None:
        return
    if work.since_approval:
        yield work.since_approval
    if attention.evidence and (others := attention.evidence.conflicts_with):
        named = f"ticket{'s' * (len(others) > 1)} {', '.join(map(str, others))}"
        yield f"It conflicts with {named}. Whichever lands later goes back to its executor to settle that."
    if work.changes is None:
        return
    for aside in work.changes.left_aside:
        yield f"It left this in a stash or on another branch, so it is not part of the work: {aside}"
    if work.changes.ignored:
        yield f"Git ignores these files that it wrote, so they stay in the workspace: {', '.join(work.changes.ignored)}"
    if work.changes.adds_a_password:
        yield "A password is in these changes. It is masked here, but the files have it whole."
