"""What every front end says on a review, besides its summary, its checks and its diff."""

from collections.abc import Iterator

from schemas.attentions import Attention

NO_CHECK = "No check ran on this work. To have it tested before its review, add a check to bide.toml."


def where_it_goes(attention: Attention) -> str:
    return f"Approving sends it to {attention.target}."


def warnings_about(attention: Attention) -> Iterator[str]:
    """Say what a person could not tell from the diff."""
    work = attention.work
    if work is None:
        return
    if work.since_approval:
        yield work.since_approval
    if work.is_unchecked():
        yield NO_CHECK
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
