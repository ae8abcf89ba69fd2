"""The sandbox of one turn: confines each of its processes, and clears up after them."""

import asyncio
import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import anyio

from executors.protocol import Executor
from executors.sandbox import Needs
from orchestrator.folders import Folders
from orchestrator.lifecycle.state import TicketState
from orchestrator.machine import listening_ports
from orchestrator.sandbox import layers, nested, toolchains
from orchestrator.sandbox.backends.choosing import this_system
from orchestrator.sandbox.backends.overlays import Mounted
from orchestrator.sandbox.confinement import Confinement, Launch, LentGit, SandboxError, is_within, visible_files
from orchestrator.sandbox.home import Home, certificates, for_toolchains, is_linked, passed_on, through_the_proxy
from orchestrator.sandbox.limits import most_threads
from orchestrator.sandbox.notes import Notes
from orchestrator.sandbox.outside.github.access import GitHubAccess
from orchestrator.sandbox.outside.github.site import site_of
from orchestrator.sandbox.outside.network import Ask, Network, PreparedHosts
from orchestrator.sandbox.outside.proxy import Proxy
from orchestrator.sandbox.repository import OwnRepository
from orchestrator.workspace.location import Location
from orchestrator.workspace.templates import template_in_use
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError
from schemas.text.hosts import Destination

_LOOPBACK = ("localhost", "127.0.0.1")
_LOWEST_ORDINARY_PORT = 1024
_MOST_PORTS = 200


@dataclass
class Confined:
    """One process of a sandbox, from just before it starts until it has ended."""

    launch: Launch
    environment: dict[str, str]
    confinement: Confinement
    proxy: Proxy
    local_ports: Mapping[int, Destination]
    lending: asyncio.Task[None] | None

    async def started(self) -> bool:
        """Let its command run, and serve its connections. Returns False if the sandbox did not come up."""
        try:
            if self.lending:
                await self.lending
        except (BideError, SandboxError):
            self.launch.abandon()
            raise
        listeners = await self.launch.started()
        for port, listener in (listeners or {}).items():
            await self.proxy.listen(listener, self.local_ports.get(port))
        return listeners is not None

    async def ended(self) -> None:
        await self.proxy.close()


class Sandbox:
    def __init__(
        self, location: Location, executor: Executor, executor_name: str, ask: Ask, log: Callable[[str], None]
    ) -> None:
        assert executor.sandbox is not None
        self._project, self._work = location.project, location.folders.work
        self._location, self._folder, self._settings = location, location.sandbox_folder, executor.sandbox
        self._outside = {**os.environ, **executor.env}
        self._users_home = Path(self._outside.get("HOME") or Path.home())
        self.home = Home(self._folder)
        self._named: list[Path] = []
        self._lending: asyncio.Task[None] | None = None
        self._mounted: Mounted | None = None
        self._latest: Confinement | None = None
        self._ask, self._on_accept, self._own_variables = ask, executor.on_accept, executor.env
        self._github: GitHubAccess | None = None
        self._prepared_hosts = PreparedHosts(self._work, location.repo_path, executor.prepare or ())
        self.is_preparing = False
        self.system = this_system()
        self.notes = Notes(executor_name, log, location, self._users_home)
        self.network = Network(ask, self.notes)
        self.network.open(*self._prepared_hosts.read())

    @property
    def _untouched_mark(self) -> Path:
        return self._folder / "untouched"

    @property
    def has_only_users_files(self) -> bool:
        return self._untouched_mark.exists()

    def begin_with_users_files(self) -> None:
        """Record that a new workspace has only what the user committed, unless an executor has been here before."""
        if not self._folder.exists():
            self._folder.mkdir(parents=True)
            self._untouched_mark.touch()

    @contextmanager
    def preparing(self) -> Iterator[None]:
        """Around `prepare`. If it runs only the user's own files, it may reach any public host, which stays open."""
        self.is_preparing = True
        self.network.reached = set() if self.has_only_users_files else None
        self.network.open(*self._prepared_hosts.read())
        try:
            yield
            if self.network.reached is not None:
                self._prepared_hosts.add(self.network.reached)
                self.network.open(*self.network.reached)
        finally:
            self.network.reached, self.is_preparing = None, False

    def allow_command(self, command: Sequence[str]) -> None:
        """Make readable the program and the files that a command in bide.toml names."""
        self._named += [Path(word) for word in command if word.startswith("/") and os.path.isfile(word)]

    def explain(self, output: str) -> None:
        if self._latest:
            self.notes.read_errors(output, self._latest)

    def inherited(self, scheduler: Mapping[str, str]) -> dict[str, str]:
        """Those of the scheduler's variables that a process is given."""
        return passed_on(scheduler, self._settings.env)

    async def confine(
        self, command: Sequence[str], environment: Mapping[str, str], needs: Needs, worktree: Worktree | None
    ) -> Confined:
        """Raises SandboxError if the process cannot be confined."""
        if self.network.reached is None:
            self._untouched_mark.unlink(missing_ok=True)
        try:
            if worktree and self._lending is None and self._github is None:
                self._github = await self._access_to_github()
            if self._github:
                self._github.command = needs.shown_as or shlex.join(command)
                needs = replace(needs, sockets=(*needs.sockets, self._github.socket))
            confinement = await self._with_its_template(await self._confinement(environment, needs, worktree))
            self._latest = confinement = replace(confinement, most_threads=most_threads(self._settings))
            self._fill_home(confinement, needs)
        except OSError as error:
            raise SandboxError(f"{error}. Correct that.") from None
        listed = [*map(Destination.read, self._settings.network), *needs.destinations]
        local = [destination for destination in listed if destination.host in _LOOPBACK]
        # A bare `localhost` stands for the servers that this machine has now. Any other port is the sandbox's own.
        if any(destination.port is None for destination in local):
            local += [Destination("localhost", port) for port in sorted(listening_ports())[:_MOST_PORTS]]
        local_ports = {it.port: it for it in local if it.port and it.port >= _LOWEST_ORDINARY_PORT}
        needs_the_proxy = any(it.host in _LOOPBACK and it.port and it.port not in local_ports for it in listed)
        if self._lending and not self.system.holds_the_command:
            await self._lending
        launch = self.system.launch(confinement, command, list(local_ports))
        home = next(iter(confinement.also_mounted), self.home.path)
        inside = {
            **environment,
            **for_toolchains(environment, home, self._location.root, launch.proxy_port),
            "HOME": str(home),
            **self.system.variables(confinement, environment),
            **{name: str(self.home.path / place) for name, place in needs.home_variables.items()},
            **through_the_proxy(launch.proxy_port, needs_the_proxy),
        }
        proxy = Proxy(self.network, listed, self._outside, needs.shown_as or shlex.join(command))
        if self._github:
            proxy.serve_git = self._github.serve_git
            inside |= self._github.set_up(self.home.path, inside.get("PATH", os.defpath))
        return Confined(launch, inside, confinement, proxy, local_ports, self._lending)

    async def _access_to_github(self) -> GitHubAccess | None:
        """A sandbox that is given the user's own token has no need of it."""
        has_a_token = {"GH_TOKEN", "GITHUB_TOKEN"}.intersection([*self._settings.env, *self._own_variables])
        site = await site_of(self._location) if self._settings.github and not has_a_token else None
        if site is None:
            return None
        proxy = Proxy(self.network, (), self._outside, "")
        return GitHubAccess(site, self._location, self._on_accept, self._ask, proxy, self._outside)

    async def _with_its_template(self, confinement: Confinement) -> Confinement:
        """Mount the layers, once for all of its processes, and lead the template's paths to the ticket's own."""
        template = template_in_use(self._location)
        if template is None or not self.system.can_mount:
            return confinement
        if self._latest is None:
            self._unmount()
            self._mounted = await layers.mount(template, self._location)
        return replace(
            confinement,
            enter=self._mounted.enter if self._mounted else (),
            also_linked={Path(template.built_in): self._location.root},
            also_mounted={Path(template.home): self.home.path},
        )

    def _unmount(self) -> None:
        if self._mounted:
            self._mounted.close()
        self._mounted = None

    async def _confinement(
        self, environment: Mapping[str, str], needs: Needs, worktree: Worktree | None
    ) -> Confinement:
        location, project, temporary = self._location, self._project, self.system.temporary_folder(self._folder)
        writable = [location.root, self.home.path, *map(self._place, self._settings.write)]
        # The folder of attachments must be there from the start, to show one that comes during the turn.
        for folder in (temporary, location.attachments_folder, *writable):
            if not os.path.lexists(folder):
                folder.mkdir(parents=True)
        bides_own = [self._work, location.folders.data]
        private = [self._users_home, project, location.checkout, Path("/tmp")]
        readable = [
            *self.system.folders,
            location.attachments_folder,
            *needs.read,
            *certificates(environment),
        ]
        readable += filter(is_linked, needs.settings.values())
        readable += map(self._place, self._settings.read)
        readable += toolchains.of_path(environment.get("PATH", os.defpath), bides_own, private)
        readable += toolchains.of_version_managers(environment, self._users_home)
        # A file in the workspace is there already, and a link there must not bring anything with it.
        named = [path for path in (*self._named, *needs.programs) if not is_within(path, bides_own)]
        readable += [path for program in named for path in toolchains.of_program(program, private)]
        hidden = [self._users_home, project, location.checkout, location.checkout / ".git", *bides_own]
        # The other projects' workspaces are beside this one's.
        hidden.append(self._work.parent)
        if needs.project or any(is_within(path, [project]) for path in named):
            visible, ignored = await visible_files(project, self._users_home)
            readable += visible
            hidden += [path for path in ignored if not is_within(path, needs.read)]
        if worktree is None:
            return Confinement(location.folder, temporary, writable, readable, hidden, needs.sockets)
        repository = OwnRepository(worktree, self.system)
        writable, readable = [*writable, repository.path], [*readable, *repository.make()]
        if self._lending is None:
            await repository.take_back()
            self._lending = asyncio.create_task(_lend(repository, self._github.git_settings() if self._github else {}))
        git = LentGit(worktree.path / ".git", repository.path)
        return Confinement(location.folder, temporary, writable, readable, hidden, needs.sockets, git)

    def _place(self, written: str) -> Path:
        """A path from bide.toml, which starts from the project unless it is absolute or starts with `~`."""
        is_at_home = written == "~" or written.startswith("~/")
        return Path(os.path.normpath(self._users_home / written[2:] if is_at_home else self._project / written))

    def _fill_home(self, confinement: Confinement, needs: Needs) -> None:
        # What the agent has at its usual place in the home folder already must not be replaced by a link.
        own = [self._users_home / name for name in (*needs.settings, *needs.files)]
        shown = [path for path in (*confinement.readable, *confinement.writable) if not is_within(path, own)]
        self.home.link_to(
            [path for path in shown if not is_within(path, [self._project, self._work])], self._users_home
        )
        self.home.put_settings(needs)

    async def close(self, worktree: Worktree | None) -> list[str]:
        """Call it once its processes are gone. More can be confined afterwards. Returns what the log should say."""
        self._unmount()
        if self._github:
            await self._github.close()
            self._github = None
        if self._latest is None and self._lending is None:
            return []
        if self._lending:
            # If it failed, then the process that waited for it has reported that.
            with suppress(BideError, SandboxError):
                await self._lending
        self._latest = self._lending = None
        await anyio.to_thread.run_sync(self.system.clear_up, self._folder)
        return await _clear_up(self._location, worktree)


async def _lend(repository: OwnRepository, replaced: Mapping[str, str]) -> None:
    try:
        await repository.lend(replaced)
    except OSError as error:
        raise SandboxError(f"{error}. Correct that.") from None


async def clear_up_after_a_crash(folders: Folders, ticket: TicketState) -> list[str]:
    """Do what the sandbox of a turn that was lost would have done as it closed."""
    if not ticket.run.setup or not ticket.run.setup.sandboxed:
        return []
    location = Location.of(folders, ticket)
    has_a_worktree = ticket.run.worktree is not None and location.kind == "worktree"
    return await _clear_up(location, Worktree.of(folders, ticket) if has_a_worktree else None)


async def _clear_up(location: Location, worktree: Worktree | None) -> list[str]:
    """Take back the ticket's commits, and make its workspace safe for git outside."""
    workspace, folder = location.root, location.sandbox_folder
    if not folder.exists() or not workspace.is_dir():
        return []
    said = []
    try:
        if worktree and not await worktree.exists():
            return []
        if worktree and (problem := await OwnRepository(worktree, this_system()).take_back()):
            said.append(problem)
        for path in await nested.disarm(workspace, worktree, [workspace.resolve(), folder.resolve()]):
            said.append(f"The hooks and settings of the repository at {path} were set aside, so that git runs none.")
    except (BideError, OSError) as error:
        said.append(f"The workspace could not be checked after its sandbox. Do not run git in it. {error}")
    return said
