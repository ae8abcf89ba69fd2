"""A `[repositories.NAME]` table, which lets a project's tickets work in another repository."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from executors.protocol import NEED_A_BRANCH, Argv, Copies, Executor, OnAccept
from schemas.tickets import Name
from schemas.values import ConfigModel, OneOrMany


def _empty_means_none(command: Any) -> Any:
    return None if command == [] else command


class Repository(ConfigModel):
    """A key that is left out stays as the ticket's executor has it."""

    path: Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
    base: Name | None = None
    checks: Annotated[tuple[str, ...], OneOrMany] = ()
    copies: Copies = Field(default=(), alias="copy")
    prepare: Annotated[Argv | None, BeforeValidator(_empty_means_none)] = None
    on_accept: OnAccept = "keep"

    def apply_to(self, executor: Executor) -> Executor:
        """Return the executor as it works here. A key that cannot apply to its kind of workspace is passed over."""
        keys = self.model_fields_set - {"path", "base"}
        if executor.workspace == "project":
            keys -= {"copies", "prepare"}
        if executor.workspace != "worktree" and self.on_accept in NEED_A_BRANCH:
            keys -= {"on_accept"}
        return executor.model_copy(update={key: getattr(self, key) for key in keys})
