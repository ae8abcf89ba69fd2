"""What a kind of executor declares about itself, so that the rest of bide never has to know its name."""

from schemas.values import Value


class Abilities(Value):
    """The ways in which a kind of executor differs from the usual."""

    reads_inputs: bool = True
    """Whether it can read messages and refusals. If it cannot, failing work is not sent back to it."""
    runs_a_fixed_command: bool = False
    """Whether it only runs a command from `bide.toml`. If so, by default neither the command nor its result waits."""
    keeps_its_own_conversation: bool = False
    """Whether it has a memory outside its journal, which a fork cannot copy."""
    is_an_agent: bool = False
    """Whether it talks to a model. If so, a ticket can choose the model, and can have it start a fresh conversation."""


USUAL_ABILITIES = Abilities.model_construct()
