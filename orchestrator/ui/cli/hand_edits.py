"""Shows, before an approval, the edits that a person has made in a worktree under review."""

from orchestrator.ui.cli.prompts import ask
from orchestrator.ui.cli.session import Session
from orchestrator.ui.display import cards, diffs
from schemas.attentions import Attention
from schemas.forms.typed import fold


async def goes_on_without_hand_edits(cli: Session, attention: Attention, shown: str = "") -> bool:
    """Return whether to approve. A script is only warned. `shown` has the edits that the person has already seen."""
    edits = await cli.service.inbox.hand_edits(attention)
    if not edits or edits == shown:
        return True
    cli.say(diffs.whole_diff(edits))
    if not cli.interactive:
        cli.warn("The worktree was changed by hand during the review. Those changes are left out.")
        return True
    cli.warn(f"{cards.HAND_EDITS} To include them: bide check {attention.ticket}")
    return fold(ask("Approve without them? (y/n) ")) in ("y", "yes")
