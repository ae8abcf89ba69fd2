"""A project's configuration once it has been read: its settings, and its executors by name."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from executors.protocol import NEED_A_BRANCH, Executor
from orchestrator.config.settings import FILE, Settings, SourceSettings
from orchestrator.files import folder_at
from orchestrator.folders import has_tracked_files
from orchestrator.lifecycle.state import Proposal
from schemas import sizes
from schemas.errors import BideError, suggest
from schemas.forms.typed import fold
from schemas.plans import Plan
from schemas.tickets import NewTicket
from schemas.usage import Limits
from schemas.values import JsonObject, parse


@dataclass(frozen=True)
class Config:
    settings: Settings
    executors: Mapping[str, Executor]
    sources: Mapping[str, SourceSettings]

    @cached_property
    def limits(self) -> Mapping[str, Limits]:
        """The limits of each executor, by its name. Its own table replaces single keys of the project's."""
        return {name: self._limits(executor) for name, executor in self.executors.items()}

    @cached_property
    def heavy_slots(self) -> int:
        from orchestrator.machine import usual_heavy_slots  # Only a scheduler needs it.

        return self.settings.heavy_slots or usual_heavy_slots()

    @cached_property
    def heavy_steps(self) -> set[tuple[str, str]]:
        """The turns that are likely to begin with `prepare` or a check, each as an executor's name and a step."""
        steps = set()
        for name in self.executors:
            for executor in (self.executor_in(name, repo) for repo in (None, *self.settings.repositories)):
                if executor.prepare:
                    steps.add((name, "start"))
                if executor.workspace == "worktree" or (executor.checks and executor.workspace == "directory"):
                    steps.add((name, "check"))
        return steps

    @cached_property
    def has_worktrees(self) -> bool:
        return any(executor.workspace == "worktree" for executor in self.executors.values())

    def _limits(self, executor: Executor) -> Limits:
        own = {name: getattr(executor.limits, name) for name in executor.limits.model_fields_set}
        return self.settings.limits.model_copy(update=own) if own else self.settings.limits

    def new_ticket(self, fields: JsonObject, where: str, elsewhere: Collection[str] = ()) -> NewTicket:
        """Check the fields of a ticket, and choose its executor. `where` names the ticket in a refusal."""
        sizes.check_size(fields.get("body", ""), f"{where}'s body", sizes.TEXT)
        sizes.check_size(fields.get("data", {}), f"{where}'s data", sizes.STATE)
        try:
            executor = self.choose_executor(str(fields.get("executor") or ""), elsewhere)
            repo = self.choose_repository(str(fields["repo"])) if fields.get("repo") else None
        except BideError as error:
            raise error.reworded(f"{where}: {error}") from None
        if fields.get("model") and executor in self.executors and not self.executors[executor].abilities.is_an_agent:
            raise BideError("invalid_input", f"{where}: model: the executor {executor} uses no model. Leave it out.")
        spec = parse(NewTicket, fields | {"executor": executor, "repo": repo}, where)
        self.require_its_mode(spec, where)
        return spec

    def require_its_mode(self, spec: NewTicket, where: str) -> None:
        """Refuse a ticket that plans or answers, if its executor cannot."""
        executor = self.executors.get(spec.executor)
        if spec.mode != "work" and executor and not executor.abilities.reads_inputs:
            cause = f"the executor {spec.executor} only runs its command, so it cannot plan or answer"
            raise BideError("invalid_input", f"{where}: {cause}. Choose an agent.", remedy="name_an_executor")

    def executor_for(self, spec: NewTicket, project: Path) -> Executor:
        """A ticket that plans or answers gets a workspace that has the code and can be thrown away, and little else."""
        executor = self.executor_in(spec.executor, spec.repo)
        if spec.mode == "work":
            return executor
        update: JsonObject = {"prepare": None, "checks": (), "on_accept": "keep"}
        source = folder_at(project, self.path_of(spec.repo))
        if executor.workspace == "project" or (executor.workspace, spec.mode) == ("directory", "ask"):
            if (source / ".git").exists() or has_tracked_files(source):
                update |= {"workspace": "worktree", "copies": ()}
            elif executor.workspace == "project":
                update |= {"workspace": "directory", "copies": ("*",)}
        return executor.model_copy(update=update)

    def why_not_on(self, upper: str, lower: str, repo: str | None) -> str | None:
        """Say why a ticket of the first executor cannot start from the unaccepted work of one of the second."""
        for name in (upper, lower):
            if name not in self.executors or self.executors[name].workspace != "worktree":
                return f'the executor {name} does not have workspace = "worktree" here'
        above, below = self.executor_in(upper, repo), self.executor_in(lower, repo)
        if below.sandbox and not above.sandbox:
            return f"{lower} works in a sandbox, so work on top of that needs one too, and {upper} has none"
        ways = {{"squash": "merge"}.get(str(it.on_accept), it.on_accept) for it in (above, below)}
        if above.on_accept in NEED_A_BRANCH and len(ways) > 1:
            return f"the work of {lower} does not reach the base as that of {upper} does, since their on_accept differs"
        return None

    def proposal_of(self, plan: Plan, spec: NewTicket, is_sandboxed: bool, elsewhere: Collection[str]) -> Proposal:
        """Choose the executor of each of the plan's tickets, and how each is to wait for the others."""
        names = {}
        for it in plan.tickets:
            fields = {"title": it.title, "body": it.body, "executor": it.executor or spec.executor}
            names[it.key] = self.new_ticket(fields, f"The plan's ticket {it.key}", elsewhere).executor
        confined = {name for name, executor in self.executors.items() if executor.sandbox}
        return Proposal(
            plan=Plan(
                text=plan.text, tickets=tuple(it.model_copy(update={"executor": names[it.key]}) for it in plan.tickets)
            ),
            leaving_the_sandbox=tuple(key for key, name in names.items() if is_sandboxed and name not in confined),
            stacked=tuple(
                it.key
                for it in plan.tickets
                if not any(self.why_not_on(names[it.key], names[key], spec.repo) for key in it.after)
            ),
        )

    def choose_repository(self, wanted: str) -> str:
        known = self.settings.repositories
        found = [wanted] if wanted in known else [name for name in known if fold(name) == fold(wanted)]
        if len(found) != 1:
            advice = suggest(wanted, known) if known else f"Add a [repositories.NAME] table to {FILE}."
            raise BideError("invalid_input", f"There is no repository {wanted!r}. {advice}")
        return found[0]

    def executor_in(self, name: str, repo: str | None) -> Executor:
        """Return that executor with the set-up, checks and `on_accept` of that repository."""
        repository = self.settings.repositories.get(repo or "")
        return repository.apply_to(self.executors[name]) if repository else self.executors[name]

    def path_of(self, repo: str | None) -> str | None:
        """Return where a repository is, as `bide.toml` has it. The project's own has no name and no path."""
        return self.settings.repositories[repo].path if repo in self.settings.repositories else None

    def remote_for(self, repo: str | None) -> str | None:
        """Return the git remote for that repository's pull requests, if a source opens them."""
        return next(filter(None, (source.remote_for(repo) for source in self.sources.values())), None)

    def base_of(self, repo: str | None) -> str | None:
        return self.settings.repositories[repo].base if repo in self.settings.repositories else None

    def choose_executor(self, wanted: str, elsewhere: Collection[str] = ()) -> str:
        """Return the executor that a name means, or the default one. `elsewhere` are those of other hosts."""
        name = wanted or self.settings.default_executor
        known = list(dict.fromkeys([*self.executors, *elsewhere]))
        if not known:
            raise BideError("invalid_config", f"There is no executor. Add an [executors.NAME] table to {FILE}.")
        if name is None:
            choices = list(self.executors) or known
            if len(choices) > 1:
                message = f"Name an executor ({', '.join(choices)}), or set default_executor in {FILE}."
                raise BideError("invalid_input", message, remedy="name_an_executor")
            return choices[0]
        if name in known:
            return name
        found = [other for other in known if other.casefold() == name.strip().casefold()]
        if len(found) != 1:
            raise BideError("invalid_input", f"There is no executor {name!r}. {suggest(name, known)}")
        return found[0]
