"""Who may use `bide serve`."""

from orchestrator.api.people import person
from orchestrator.project import Project
from orchestrator.store.tokens import Bearer
from schemas.errors import BideError, suggest
from schemas.typed import fold
from schemas.values import parse


async def add_token(project: Project, name: str, bot: bool) -> tuple[Bearer, str]:
    person(None)
    bearer = parse(Bearer, {"name": name, "bot": bot, "created_at": project.clock()}, "The token")
    if fold(name) == "bide" or fold(name).startswith(("rule ", "ticket ")):
        raise BideError("invalid_input", f"In history, {name!r} would pass for bide's own doing. Choose another name.")
    if any(
        fold(other.name) == fold(name) and other.bot != bot for other in (await project.store.tokens.all()).values()
    ):
        raise BideError("invalid_input", f"{name} is a {'person' if bot else 'bot'} already. Choose another name.")
    return bearer, await project.store.tokens.add(bearer)


async def revoke_tokens(project: Project, name: str) -> int:
    person(None)
    bearers = await project.store.tokens.all()
    if not (digests := [digest for digest, bearer in bearers.items() if fold(bearer.name) == fold(name)]):
        raise BideError("not_found", f"{name!r} has no token. {suggest(name, {it.name for it in bearers.values()})}")
    await project.store.tokens.revoke(digests)
    return len(digests)
