"""A ticket's edits, at random between the user's commits, resets, rebases and branch changes, on real git.

Every line of every file is a word that is used once. So what the target gains and loses can be worked out from its
words alone, and compared with the words in the diff that was approved. BIDE_TEST_SEEDS says how many runs there are.
"""

import os
import random
from collections import Counter
from contextlib import suppress
from itertools import count
from subprocess import CalledProcessError

import pytest

from bide import Ready
from support.embedded import service_of, settle
from support.repository import commit, git, in_a_worktree

SEEDS = int(os.environ.get("BIDE_TEST_SEEDS", 16))
MARKERS = ("<<<<<<<", "=======", ">>>>>>>")


class World:
    def __init__(self, project, seed):
        self.folder, self.chance, self.target = project.folder, random.Random(seed), "main"
        self._numbers, self.story = count(), []
        git(self.folder, "rm", "-q", "a.txt", "b.txt")
        for name in "pqr":
            commit(project, {f"{name}.txt": "".join(f"{self.word('start')}\n" for _ in range(9))})

    def word(self, whose):
        return f"{whose}{next(self._numbers)}"

    def edit(self, folder, whose):
        file = self.chance.choice([*sorted(folder.glob("*.txt")), folder / f"{self.word('file')}.txt"])
        lines = file.read_text().split() if file.exists() else []
        if lines and self.chance.random() < 0.3:
            lines.pop(self.chance.randrange(len(lines)))
        else:
            lines.insert(self.chance.randint(0, len(lines)), self.word(whose))
        file.write_text("".join(f"{line}\n" for line in lines))
        if not lines:
            file.unlink()

    def commit(self, folder, *options):
        git(folder, "add", "--all")
        git(folder, "commit", "-q", "--allow-empty", "-m", self.word("message"), *options)

    def attempt(self, folder, command, *arguments):
        try:
            git(folder, command, *arguments)
        except CalledProcessError:
            with suppress(CalledProcessError):
                git(folder, command, "--abort")

    async def agents_turn(self, turn):
        folder = turn.workspace
        for file in folder.glob("*.txt"):
            kept = [line for line in file.read_text().splitlines() if not line.startswith(MARKERS)]
            file.write_text("".join(f"{line}\n" for line in dict.fromkeys(kept)))
        for move in self.chance.choices(
            ["edit", "commit", "merge", "rebase", "amend", "user"], [5, 3, 1, 1, 1, 2], k=3
        ):
            self.story.append(f"agent: {move}")
            if move == "user":
                self.users_move(["commit", "reset", "amend", "drop"])
                continue
            self.edit(folder, "agent")
            if move != "edit":
                self.commit(folder)
            if move == "amend":
                self.commit(folder, "--amend")
            elif move in ("merge", "rebase"):
                self.attempt(folder, move, "-q", self.target)
        return Ready(summary="Done.")

    def users_move(self, moves=("commit", "commit", "reset", "amend", "drop", "revert", "switch", "rename", "other")):
        move, folder = self.chance.choice(moves), self.folder
        self.story.append(f"user: {move}")
        git(folder, "checkout", "-q", self.target)
        has_history = int(git(folder, "rev-list", "--count", "--first-parent", "HEAD")) > 3
        if move in ("commit", "amend"):
            self.edit(folder, "user")
            self.commit(folder, *["--amend"] * (move == "amend"))
        elif move == "reset" and has_history:
            git(folder, "reset", "-q", "--hard", "HEAD~1")
        elif move == "drop" and has_history:
            self.attempt(folder, "rebase", "-q", "--onto", "HEAD~2", "HEAD~1")
        elif move == "revert" and has_history:
            self.attempt(folder, "revert", "--no-edit", "HEAD")
        elif move == "switch":
            git(folder, "checkout", "-q", "-b", self.word("side"))
        elif move == "rename":
            self.target = self.word("trunk")
            git(folder, "branch", "-m", self.target)
        elif move == "other":
            self.target = self.word("release")
            git(folder, "checkout", "-q", "-b", self.target, "HEAD~1" if has_history else "HEAD")
            self.edit(folder, "user")
            self.commit(folder)

    def words_at(self, commit):
        return set(git(self.folder, "grep", "-h", "", commit, "--", "*.txt").split())


def words_in(diff, sign):
    return Counter(line[1:] for line in diff.splitlines() if line[:1] == sign and line[1:].isalnum())


async def approve_amid_the_users_work(app, world, number):
    """Return the diff that was approved, and the target's commit as the user then left it."""
    for _ in range(world.chance.randint(0, 3)):
        world.users_move()
    if (await app.show(number)).base != world.target:
        await app.edit(number, base=world.target)
    _, (card,) = await service_of(app).inbox.cards(number)
    assert card.attention.kind == "review", card.attention.prompt
    await app.approve(card.attention.id)
    if world.chance.random() < 0.25:
        world.story.append("user: stops in a rebase, and aborts it")
        git(world.folder, "checkout", "-q", world.target)
        git(world.folder, "-c", "sequence.editor=echo break >", "rebase", "-q", "-i", "HEAD~1")
        assert (await settle(app, number)).phase == "idle"
        git(world.folder, "rebase", "--abort")
    return card.diff.whole, git(world.folder, "rev-parse", world.target)


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_the_target_gains_the_reviewed_diff_and_nothing_else(project, open_app, seed):
    world = World(project, seed)
    on_accept = world.chance.choice(["merge", "merge", "squash"])
    app = await open_app(slots=1, w=in_a_worktree(world.agents_turn, on_accept=on_accept))
    for _ in range(2):
        await app.submit("job", base="main")
    await settle(app)
    for number in (1, 2):
        for _ in range(12):
            diff, before = await approve_amid_the_users_work(app, world, number)
            if (await settle(app, number)).phase == "ended/succeeded":
                break
        else:
            pytest.fail(f"It never landed: {world.story}")
        added, removed = words_in(diff, "+"), words_in(diff, "-")
        expected = world.words_at(before) - set(removed - added) | set(added - removed)
        assert world.words_at(world.target) == expected, world.story
        assert before in git(project.folder, "rev-list", "--first-parent", world.target).split(), world.story
        if on_accept == "squash":
            assert int(git(project.folder, "rev-list", "--count", f"{before}..{world.target}")) <= 1
        assert git(project.folder, "status", "--porcelain") == "", world.story
