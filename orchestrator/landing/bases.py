"""Fixes a new ticket's base as it is submitted, so that a later checkout cannot send its work anywhere else."""

from contextlib import suppress

from orchestrator.files import folder_at
from orchestrator.project import Project
from orchestrator.workspace.branches import branch_checked_out, default_branch, no_such_branch, repository_of
from orchestrator.workspace.git.commands import Git
from schemas.errors import BideError
from schemas.tickets import NewTicket
from schemas.values import JsonObject


class Bases:
    """It remembers its answers, so it serves for one submit."""

    def __init__(self, project: Project, is_unattended: bool) -> None:
        """Work is unattended if it comes from a schedule or a source, where nobody knows what is checked out."""
        self._project, self._config, self._is_unattended = project, project.config.current(), is_unattended
        self._known: dict[tuple[str | None, str | None], JsonObject] = {}

    async def give_one_to(self, spec: NewTicket, where: str) -> NewTicket:
        """Even a ticket with no worktree gets one, for its children. Another host's executor finds its own there."""
        executor = self._config.executors.get(spec.executor)
        if self._is_unattended and spec.start_from:
            return await self._for_an_issue(spec, spec.start_from)
        if executor is None:
            return spec
        if spec.base and executor.workspace != "worktree":
            cause = f'base: the executor {spec.executor} does not have workspace = "worktree". Leave the base out.'
            raise BideError("invalid_input", f"{where}: {cause}")
        if spec.on and spec.base and self._config.remote_for(spec.repo):
            # That is the base of the ticket below it, which only the remote may have.
            return spec
        key = spec.repo, spec.base
        if key not in self._known:
            self._known[key] = await (self.named(spec.repo, spec.base, where) if spec.base else self._usual(spec.repo))
        return spec.model_copy(update=self._known[key])

    async def _for_an_issue(self, spec: NewTicket, start_from: str) -> NewTicket:
        """Have it start from the remote's branch, unless its work is merged here, where the earlier work is too."""
        remote = self._config.remote_for(spec.repo) or ""
        is_known = spec.executor in self._config.executors
        on_accept = self._config.executor_in(spec.executor, spec.repo).on_accept if is_known else None
        if on_accept == "pull-request" or (on_accept not in ("merge", "squash") and await self._has(spec.repo, remote)):
            return spec.model_copy(update={"base": start_from.removeprefix(f"{remote}/")})
        return spec.model_copy(update={"start_from": None} | ({} if spec.base else await self._usual(spec.repo)))

    async def _has(self, repo: str | None, remote: str) -> bool:
        with suppress(BideError):
            return remote in (await (await self._git(repo))("remote")).split("\n")
        return False

    async def _git(self, repo: str | None) -> Git:
        return await repository_of(folder_at(self._project.folder, self._config.path_of(repo)))

    async def named(self, repo: str | None, name: str, where: str) -> JsonObject:
        """Return the ticket's fields for a base that was asked for. That may be a remote's, such as `origin/main`."""
        git, local = await self._git(repo), name.partition("/")[2]
        if await git.tip_of(name):
            return {"base": name}
        is_a_remotes = await git.maybe("show-ref", "--verify", f"refs/remotes/{name}") is not None
        if is_a_remotes and await git.tip_of(local):
            return {"base": local, "start_from": name}
        raise BideError("invalid_input", f"{where}: base: {await no_such_branch(git, local if is_a_remotes else name)}")

    async def _usual(self, repo: str | None) -> JsonObject:
        """Where there is no repository, no commit or no branch, the ticket's first turn says so."""
        if base := self._config.base_of(repo):
            return {"base": base}
        with suppress(BideError):
            git = await self._git(repo)
            if self._is_unattended:
                return {"base": await default_branch(git, None if repo else self._config.settings.default_branch)}
            if (base := await branch_checked_out(git)) and await git.tip_of(base):
                return {"base": base}
        return {}
