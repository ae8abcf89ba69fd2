"""The built-in verdicts, which apply where no rule matches."""

from datetime import timedelta

from evaluator.parts import FILE_TOOLS, Part
from evaluator.places import Places
from schemas.signals import Signal, Verdict
from schemas.text.cutting import ending
from schemas.work import SEND_BACKS

_MOST_OUTPUT_CHARACTERS = 8000
_PROCEED = Verdict(strength="none", rule="default")
_ASK = Verdict(strength="hard", rule="default")
_IN_A_SANDBOX = Verdict(strength="none", rule="default", reason="It runs in the sandbox.")
SIMILAR = Verdict(strength="none", rule="similar", reason="A person allowed this ticket such actions.")
"""The verdict on an action that a person has already allowed with `approve --similar`."""
AS_APPROVED = Verdict(strength="none", rule="default", reason="It is as it was approved.")
"""The verdict on work that has only kept both sides of its conflicts. A rule can ask again, and a default cannot."""
A_REVIEWERS_FINDING = Verdict(strength="none", rule="checks", reason="It is judged with the work that it is about.")
"""The verdict on a reviewer ticket's result. It never waits, because it counts as a check on the reviewed work."""
PERSONAL = {"pause": _ASK, "stop": Verdict(strength="stop", rule="default")}
"""The verdicts on a person's `pause` and `stop`.

No rule changes them, so they apply even while the policy is broken.
"""


def default(signal: Signal, part: Part, places: Places) -> Verdict:
    """Return the built-in verdict on one part of a signal."""
    match signal.on:
        case "submit":
            return _PROCEED
        case "action" if part.tool in ("fetch", "github"):
            return _ASK
        case "action" | "ready" if signal.abilities.runs_a_fixed_command:
            return _PROCEED
        case "action" if is_routine(part, places):
            return _PROCEED
        case "action" if signal.sandboxed and part.tool in ("shell", *FILE_TOOLS):
            return _IN_A_SANDBOX
        case "failed" if signal.transient and signal.attempt <= signal.retries:
            return Verdict(strength="none", rule="default", reason=f"Retry {signal.attempt} of {signal.retries}.")
        case "delivery":
            return Verdict(
                strength="soft",
                rule="default",
                reason="bide keeps trying.",
                timeout=back_off(signal),
                on_timeout="proceed",
            )
        case _:
            return PERSONAL.get(signal.on, _ASK)


def is_routine(part: Part, places: Places) -> bool:
    """Say whether the part reads in the workspace or an attachment, or changes a file in the ticket's own workspace."""
    if part.tool == "read" and part.path and places.is_attached(part.path):
        return True
    if part.tool not in FILE_TOOLS or part.path is None or not places.is_in_workspace(part.path):
        return False
    return part.tool == "read" or places.is_own


def back_off(signal: Signal) -> timedelta:
    """Return the delay before the next attempt. It doubles with each attempt, up to a minute."""
    first_delay = 2 if signal.on == "delivery" else 1
    doublings = min(signal.attempt - 1, 6)
    return timedelta(seconds=min(first_delay * 2**doublings, 60))


def send_back(signal: Signal) -> Verdict | None:
    """Return a refusal that gives the executor the output of its failing checks, or None if the work stays.

    Work goes back only `SEND_BACKS` times in a row. It never goes back to an executor that cannot read its inputs,
    such as a shell command, which would only do the same again. It stays too if a check fails without the work as
    well, or if a person asked for the checks and is waiting to see them.
    """
    failures = [check for check in signal.checks if not check.passed]
    if not failures or signal.attempt > SEND_BACKS or not signal.abilities.reads_inputs:
        return None
    if signal.cause == "recheck" or any(check.base_output is not None for check in failures):
        return None
    reasons = [
        f"The check {check.name!r} failed:\n{ending(check.output, _MOST_OUTPUT_CHARACTERS)}" for check in failures
    ]
    return Verdict(strength="none", refuse=True, rule="checks", reason="\n\n".join(reasons))
