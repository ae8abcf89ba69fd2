"""A ticket's worktree and branch, and the snapshots that keep its work. bide never stashes."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Self

import anyio

from orchestrator.files import remove_folder
from orchestrator.folders import Folders
from orchestrator.git_folders import git_folder_of
from orchestrator.lifecycle.state import TicketState, WorktreeState
from orchestrator.workspace.git import encrypted, repair, submodules
from orchestrator.workspace.git.adding import add_all
from orchestrator.workspace.git.commands import Git, GuardedGit, UsersGit
from orchestrator.workspace.location import Location
from schemas.errors import BideError
from schemas.text.cutting import clean_text
from schemas.work import Changes


class Worktree:
    def __init__(self, location: Location, state: WorktreeState, title: str, sandboxed: bool) -> None:
        self.location, self.path, self.state = location, location.root, state
        self.title, self.sandboxed = title, sandboxed
        self.sandbox_folder = location.sandbox_folder
        self.lent_mark = self.sandbox_folder / "git-lent"
        """While a sandbox has the worktree, this file names the worktree's real git folder."""
        self.side_commits = self.sandbox_folder / "side-commits"
        """This file lists the stashes and other branches that its sandbox has."""
        checkout = location.checkout
        self.git = GuardedGit(self.path, checkout, self.lent_mark) if sandboxed else Git(self.path)
        self.repository = GuardedGit(checkout, checkout) if sandboxed else Git(checkout)
        """Git in the user's checkout, for what does not need the worktree's files."""

    @classmethod
    def of(cls, folders: Folders, ticket: TicketState) -> Self:
        run = ticket.run
        assert run.setup is not None and run.worktree is not None
        location = Location(folders, "worktree", str(ticket.id), run.setup.repo_path)
        return cls(location, run.worktree, ticket.shown_title(), run.setup.sandboxed)

    @classmethod
    def for_a_trial(cls, location: Location, commit: str, sandboxed: bool, into: str | None = None) -> Self:
        """It is on no branch."""
        return cls(location, WorktreeState(branch="", into=into, base=commit, snapshot=commit), "A trial", sandboxed)

    def at(self, state: WorktreeState) -> Self:
        """Return the same worktree, once the ticket's record of it has moved on."""
        moved = copy(self)
        moved.state = state
        return moved

    async def exists(self) -> bool:
        """Say whether it has been made. If it has, its link to the repository is mended where that is needed."""
        if self.is_half_made_or_gone():
            return False
        await self.reconnect()
        return True

    def is_half_made_or_gone(self) -> bool:
        return repair.was_left_half_made(self.location) or not self.path.is_dir() or not any(self.path.iterdir())

    async def reconnect(self) -> bool:
        """Return whether its link to the repository had to be mended."""
        return await repair.reconnect(self.location, self.state, self.repository, self.lent_mark)

    async def create(self) -> list[str]:
        """Make it, with the files of the last snapshot. Return the submodules that could not be checked out."""
        state = self.state
        await self.remove()
        # What a sandbox recorded of an earlier worktree says nothing of this one.
        self.lent_mark.unlink(missing_ok=True)
        self.forget_its_sandboxs_git()
        with repair.while_being_made(self.location):
            tip = await self.repository.tip_of(state.branch) if state.branch else None
            start = [str(self.path), state.branch] if state.branch else ["--detach", str(self.path), state.snapshot]
            # A hook runs the worktree's code, which may have come from a sandbox.
            git = self.repository if self.sandboxed else UsersGit(self.location.checkout)
            if keys := encrypted.folder_of_keys(self.location.checkout):
                await git("worktree", "add", "--quiet", "--force", "--no-checkout", *start)
                (git_folder_of(self.path) / keys.name).symlink_to(os.path.relpath(keys, git_folder_of(self.path)))
                await (self.git if self.sandboxed else UsersGit(self.path))("checkout", "--quiet", "--force")
            else:
                await git("worktree", "add", "--quiet", "--force", *start)
            if tip and tip != state.snapshot and await self.git.is_ancestor(tip, state.snapshot):
                await self.git("reset", "--quiet", "--hard", state.snapshot)
            return await self.check_out_submodules()

    def forget_its_sandboxs_git(self) -> None:
        """Have git in its sandbox start from the worktree's own HEAD and index the next time."""
        if not self.lent_mark.exists():
            (self.sandbox_folder / "git.json").unlink(missing_ok=True)

    async def remove(self) -> None:
        """Remove its files, and git's record of them. Its branch and its snapshots stay."""
        await anyio.to_thread.run_sync(repair.forget_worktree, self.location, self.state.branch)
        await anyio.to_thread.run_sync(remove_folder, self.path)

    async def check_out_submodules(self) -> list[str]:
        if not (self.path / ".gitmodules").exists():
            return []
        return await submodules.check_out_submodules(self.git, self.location.checkout)

    async def files(self) -> str:
        """Return a git tree of the files as they are, untracked ones too. The worktree's own index is left alone."""
        with tempfile.TemporaryDirectory() as scratch:
            index = Path(scratch, "index")
            with suppress(FileNotFoundError):
                shutil.copy2(repair.real_git_folder(self.location, self.lent_mark) / "index", index)
            git = self.git.with_variables({"GIT_INDEX_FILE": str(index)})
            await add_all(git, self.state.base)
            await encrypted.keep_plain_text_out(git, self.location.checkout, self.state.base)
            return await git("write-tree")

    async def snapshot(self) -> str:
        """Return a commit of the work as it is now, which is kept under a ref."""
        if not self.sandboxed and encrypted.is_in_use(self.location.checkout):
            await self._drop_commits_with_plain_text()
        files, last = await self.files(), self.state.snapshot
        head, files_at_head = (await self.git("rev-parse", "HEAD", "HEAD^{tree}")).split()
        parents = [head, *filter(None, [await self.git.commit_of("MERGE_HEAD")])]
        if parents == [head] and files == files_at_head:
            commit = head
        elif (await self.git("rev-parse", f"{last}^{{tree}}", f"{last}^@")).split() == [files, *parents]:
            commit = last
        else:
            commit = await self.commit(files, parents, self.title)
        await self.git("update-ref", self.ref(commit), commit)
        return commit

    async def _drop_commits_with_plain_text(self) -> None:
        """Their files stay. A sandbox's commits are looked at earlier, before they leave it."""
        shared = await self.git.maybe("merge-base", f"refs/heads/{self.state.into}", "HEAD") or self.state.base
        if await encrypted.has_plain_text(self.git, self.location.checkout, "HEAD", [shared], sandboxed=False):
            await self.git("reset", "--quiet", shared)

    async def commit(self, files: str, parents: Sequence[str], message: str) -> str:
        """Make a commit that is on no branch."""
        author = await self.repository.as_author()
        text = f"{clean_text(message)}\n".encode()
        return await author("commit-tree", "--no-gpg-sign", files, *(f"-p{parent}" for parent in parents), stdin=text)

    @property
    def refs(self) -> str:
        return self.state.refs or f"refs/bide/{self.location.name}"

    def ref(self, commit: str, purpose: str = "") -> str:
        return f"{self.refs}/{purpose}{commit[:12]}"

    async def restore(self, commit: str) -> None:
        """Make the branch and the files exactly that commit. Take a snapshot first."""
        await add_all(self.git, self.state.base)
        await self.git("checkout", "--quiet", "--force", "-B", self.state.branch, commit)
        await self.check_out_submodules()

    async def go_back_to(self, commit: str) -> str | None:
        """Restore a commit of accepted work. If the files have been edited since their review, say where that is."""
        now, note = await self.snapshot(), None
        trees = await self.git("rev-parse", *(f"{it}^{{tree}}" for it in (now, self.state.snapshot, commit)))
        edited, *known = trees.split()
        if edited not in known:
            note = f"Changes made after the review are left out, and kept at {self.ref(now)}"
        await self.restore(commit)
        self.forget_its_sandboxs_git()
        return note

    async def with_its_title(self, changes: Changes) -> str:
        """Return the snapshot. If bide made it, and the ticket's title has been corrected since, return a copy."""
        if not changes.was_not_committed:
            return changes.snapshot
        shown = await self.repository("log", "-1", "--no-show-signature", "--format=%T %P%n%B", changes.snapshot)
        facts, _, message = shown.partition("\n")
        if message.strip() == clean_text(self.title).strip():
            return changes.snapshot
        files, *parents = facts.split()
        return await self.commit(files, parents, self.title)

    async def take_in(self, snapshot: str, commits: Sequence[str]) -> tuple[str, ...]:
        """Merge them all into the snapshot. Return the files that are left with conflict markers."""
        await self.restore(snapshot)
        conflicts = []
        for commit in commits:
            if files := await self.merge(commit, "--ff", "-m", f"Merge {commit[:12]} into {self.state.branch}"):
                conflicts += files
                await self.restore(await self.snapshot())
        return tuple(dict.fromkeys(conflicts))

    async def merge(self, commit: str, *options: str) -> list[str]:
        """Return the files that conflict. If there are any, the merge is left for the executor to finish."""
        plain = ("--quiet", "--no-autostash", "--no-edit", "--no-gpg-sign", "--no-verify-signatures")
        return await self.combine("merge", *plain, *options, commit)

    async def combine(self, *arguments: str) -> list[str]:
        """Run a command of git's that merges, and return the files that conflict."""
        author, conflicts = await self.git.as_author(), []
        try:
            await author(*arguments)
        except BideError:
            unmerged = await self.git.names("ls-files", "--unmerged")
            if not unmerged:
                raise
            conflicts = list(dict.fromkeys(entry.partition("\t")[2] for entry in unmerged))
        await self.check_out_submodules()
        return conflicts
