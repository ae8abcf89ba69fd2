"""Tries each permission that the source will need, since GitHub does not say which a fine-grained token has."""

from collections.abc import Awaitable
from urllib.parse import quote

from orchestrator.sources.github.client import Client, NotFound
from orchestrator.sources.source import Declined, Unavailable
from schemas.values import JsonObject


async def _is_allowed(request: Awaitable[object], may_be_absent: bool = False) -> bool:
    """GitHub also answers 404 to a token that may not. `may_be_absent` is for what a server can simply lack."""
    try:
        await request
    except Declined as error:
        is_absent = isinstance(error, NotFound) or "is empty" in str(error).lower()
        return may_be_absent and is_absent
    return True


async def _may_read_and_write(client: Client, path: str) -> bool:
    return await _is_allowed(client.get(f"{path}?per_page=1")) and await _is_allowed(client.try_writing(path))


async def try_permissions(client: Client, repository: JsonObject, opens_pull_requests: bool) -> str:
    """Say what the token can do, or raise Unavailable with the names of the permissions that it lacks."""
    owner = repository["full_name"].partition("/")[0]
    branch = quote(repository.get("default_branch") or "HEAD", safe="")
    allowed = {
        "Issues: read and write": await _may_read_and_write(client, "issues"),
        "Metadata: read, for an account that may see who has write access": await _is_allowed(
            client.get(f"collaborators/{owner}/permission"), may_be_absent=True
        ),
    }
    has_checks = True
    if opens_pull_requests:
        allowed["Pull requests: read and write"] = await _may_read_and_write(client, "pulls")
        reads = {"Contents: read": "commits", "Commit statuses: read": f"commits/{branch}/status"}
        try:
            await client.get(f"commits/{branch}/check-runs?per_page=1")
            reads["Actions: read"] = "actions/runs"
        except NotFound:
            pass  # Gitea has no check runs, and reports its Actions as statuses.
        except Declined as error:
            reads["Actions: read"], has_checks = "actions/runs", "not accessible" not in str(error)
        for name, path in reads.items():
            allowed[name] = await _is_allowed(client.get(f"{path}?per_page=1"), may_be_absent=True)
    if missing := [name for name, is_allowed in allowed.items() if not is_allowed]:
        raise Unavailable(f"Its token lacks a permission on {repository['full_name']}. Give it {'; '.join(missing)}.")
    if has_checks:
        return "Its token has each permission that is needed."
    return "Its token cannot read check runs, so only failures of Actions and of statuses reach an executor."
