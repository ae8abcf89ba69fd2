"""An executor that is not logged in or has no credit. One ticket asks a person, and the others wait for that."""

from orchestrator.lifecycle.commands import CutShort
from orchestrator.lifecycle.draft import Draft
from orchestrator.lifecycle.masking import mask_text
from schemas.usage import Hold


def cannot_be_used(draft: Draft, ending: CutShort) -> None:
    """If another ticket is already asking, this one only goes back to the queue, where the hold keeps it."""
    ticket = draft.ticket
    if ending.shared:
        return
    reason = mask_text(ending.reason, ticket.secrets).partition("\n")[0]
    ticket.pending.holds_its_executor = ticket.spec.executor
    draft.change.hold = Hold(cause="account", executor=ticket.spec.executor, reason=reason, ticket=ticket.id)
    text = f"{ending.reason}\nThe other tickets of {ticket.spec.executor} wait until this one is resumed."
    draft.raise_signal("failed", text, cause="account")


def lift_once_answered(draft: Draft) -> None:
    """However the card went away, the executor is tried again. If it still fails, the next ticket asks."""
    pending = draft.ticket.pending
    signals = [pending.signal, *(wait.signal for wait in pending.waits)]
    if pending.holds_its_executor and not any(signal and signal.cause == "account" for signal in signals):
        draft.change.lifts_hold, pending.holds_its_executor = pending.holds_its_executor, None
