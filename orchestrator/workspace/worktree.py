"""A ticket's worktree and branch, and the snapshots that keep its work. bide never stashes."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path

from orchestrator.lifecycle.state import TicketState, WorktreeState
from orchestrator.workspace.folders import sandbox_folder
from orchestrator.workspace.git import Git, check_repository
from orchestrator.workspace.guarded import GuardedGit
from schemas.errors import BideError


async def plan_worktree(project: Path, ticket: TicketState) -> WorktreeState:
    """A branch that nobody has, from its parent's work or what the project has checked out."""
    git, head = Git(project), await check_repository(project)
    wanted = "-".join([f"bide/{ticket.id}", *re.findall(r"[^\W_]{1,20}", ticket.spec.title.lower())[:5]])[:60]
    branch, number = wanted.rstrip("-"), 1
    while await git.commit_of(f"refs/heads/{branch}"):
        branch = f"{wanted}-{(number := number + 1)}"
    head = ticket.relatives.starts_from or head
    into = await git.maybe("symbolic-ref", "--quiet", "HEAD")
    return WorktreeState(branch=branch, into=into and into.removeprefix("refs/heads/"), base=head, snapshot=head)


class Worktree:
    def __init__(self, project: Path, ticket: TicketState) -> None:
        assert ticket.run.setup is not None and ticket.run.worktree is not None
        self.path, self.state = Path(ticket.run.setup.workspace), ticket.run.worktree
        self.git, self.repository = Git(self.path), Git(project)
        self._ticket, self.title = ticket.id, ticket.spec.title
        self.sandbox_folder = sandbox_folder(project, ticket.id)
        self.lent_mark = self.sandbox_folder / "git-lent"
        """While a sandbox has the worktree, this file names the worktree's real git folder."""
        if ticket.run.setup.sandboxed:
            self.git, self.repository = GuardedGit(self.path, project, self.lent_mark), GuardedGit(project, project)

    def at(self, tree: WorktreeState) -> "Worktree":
        """The same worktree, once the ticket's record of it has moved on."""
        moved = copy(self)
        moved.state = tree
        return moved

    async def exists(self) -> bool:
        if not (self.path / ".git").exists():
            return False
        lock = Path(await self.git("rev-parse", "--absolute-git-dir"), "locked")
        if lock.exists() and lock.read_text().strip() == "initializing":
            # git was killed while making it, so no executor has been in it.
            await self.repository("worktree", "remove", "--force", "--force", str(self.path))
            return False
        return True

    async def create(self) -> None:
        """With the files of the last snapshot, if it existed before."""
        tree = self.state
        # What a sandbox recorded of an earlier worktree says nothing of this one.
        self.lent_mark.unlink(missing_ok=True)
        (self.sandbox_folder / "git.json").unlink(missing_ok=True)
        tip = await self.repository.commit_of(f"refs/heads/{tree.branch}")
        start = [str(self.path), tree.branch] if tip else ["-b", tree.branch, str(self.path), tree.snapshot]
        await self.repository("worktree", "add", "--quiet", "--force", *start)
        if tip and tip != tree.snapshot and await self.git.is_ancestor(tip, tree.snapshot):
            await self.git("reset", "--quiet", "--hard", tree.snapshot)

    async def files(self) -> str:
        """A git tree of the files as they are, untracked ones too. The worktree's own index is left alone."""
        with tempfile.TemporaryDirectory() as scratch:
            index = Path(scratch, "index")
            with suppress(FileNotFoundError):
                shutil.copy2(Path(await self.git("rev-parse", "--absolute-git-dir"), "index"), index)
            git = self.git.with_variables({"GIT_INDEX_FILE": str(index)})
            await git.add_all()
            return await git("write-tree")

    async def snapshot(self) -> str:
        """A commit of the work as it is now, kept under a ref."""
        files, head, last = await self.files(), await self.git("rev-parse", "HEAD"), self.state.snapshot
        parents = [head, *filter(None, [await self.git.commit_of("MERGE_HEAD")])]
        if parents == [head] and files == await self.git("rev-parse", "HEAD^{tree}"):
            commit = head
        elif (await self.git("rev-parse", f"{last}^{{tree}}", f"{last}^@")).split() == [files, *parents]:
            commit = last
        else:
            author = await self.git.as_author()
            commit = await author("commit-tree", files, *(f"-p{parent}" for parent in parents), "-m", self.title)
        await self.git("update-ref", self.ref(commit), commit)
        return commit

    def ref(self, commit: str) -> str:
        return f"refs/bide/{self._ticket}/{commit[:12]}"

    async def restore(self, commit: str) -> None:
        """Make the branch and the files exactly that commit. Take a snapshot first."""
        await self.git.add_all()
        await self.git("checkout", "--quiet", "--force", "-B", self.state.branch, commit)

    async def take_in(self, snapshot: str, commits: Sequence[str]) -> tuple[str, ...]:
        """Merge them all into the snapshot. Returns the files that are left with conflict markers."""
        await self.restore(snapshot)
        conflicts = []
        for commit in commits:
            if files := await self.merge(commit, f"Merge {commit[:12]} into {self.state.branch}"):
                conflicts += files
                await self.restore(await self.snapshot())
        return tuple(dict.fromkeys(conflicts))

    async def merge(self, commit: str, message: str) -> list[str]:
        """Returns the files that conflict, and then leaves the merge for the executor to finish."""
        author = await self.git.as_author()
        try:
            await author("merge", "--quiet", "--ff", "--no-autostash", "--no-edit", "-m", message, commit)
        except BideError:
            if unmerged := await self.git.names("ls-files", "--unmerged"):
                return list(dict.fromkeys(entry.partition("\t")[2] for entry in unmerged))
            raise
        return []
