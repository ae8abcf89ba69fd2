"""What to type next, after a refusal or under a hold. The service says what would help, and this spells it."""

from contextlib import suppress

from orchestrator.service.service import Service
from schemas.errors import BideError, Remedy
from schemas.usage import Hold

_STEPS: dict[Remedy, str] = {
    "reply": "Next: bide show {attention}",
    "retry": "Next: bide retry {ticket}",
    "resume": "Next: bide resume {ticket}",
    "show": "Next: bide show {ticket}",
    "read_history": "Next: bide log {ticket}",
    "list_tickets": "Next: bide ls --all",
    "list_attentions": "Next: bide inbox",
    "name_an_executor": "The option for that is --executor.",
    "start_a_project": "Run `bide init` there, or pass --project.",
    "start_a_scheduler": "Next: bide run --until-idle",
}


def with_next_step(error: BideError) -> str:
    if error.remedy is None:
        return error.message
    return f"{error.message}\n{_STEPS[error.remedy].format(ticket=error.ticket, attention=error.attention)}"


async def with_reply_commands(service: Service, error: BideError) -> BideError:
    """If the remedy is to reply, spell out the replies that the Attention takes."""
    if error.remedy == "reply" and error.attention:
        with suppress(BideError):
            attention = await service.inbox.open_attention(error.attention)
            commands = " or ".join(attention.reply_commands())
            return BideError(error.code, f"{error.message}\n{attention.id} is still open: {commands}")
    return error


def describe_hold(hold: Hold) -> str:
    if hold.ticket:
        return f"{hold.describe()}\nNext: bide show {hold.ticket}"
    lift = "" if hold.until or hold.cause == "machine" else ". Lift it with: bide resume --all"
    return f"{hold.describe()}{lift}"
