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
from support.processes import lines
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
        words = file.read_text().split() if file.exists() else []
        if words and self.chance.random() < 0.3:
            words.pop(self.chance.randrange(len(words)))
        else:
            words.insert(self.chance.randint(0, len(words)), self.word(whose))
        file.write_text("".join(f"{word}\n" for word in words))
        if not words:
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
        self.remember_the_target()

    def remember_the_target(self):
        """The user can move it after an approval too, while the agent settles a conflict that needs no new review."""
        self.as_the_user_left_it = git(self.folder, "rev-parse", self.target)

    def words_at(self, commit):
        return set(git(self.folder, "grep", "-h", "", commit, "--", "*.txt").split())


def words_in(diff, sign):
    return Counter(line[1:] for line in diff.splitlines() if line[:1] == sign and line[1:].isalnum())


async def approve_amid_the_users_work(app, world, number):
    """Return the diff that was approved."""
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
    world.remember_the_target()
    return card.diff.whole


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
            diff = await approve_amid_the_users_work(app, world, number)
            if (await settle(app, number)).phase == "ended/succeeded":
                break
        else:
            pytest.fail(f"It never landed: {world.story}")
        before = world.as_the_user_left_it
        added, removed = words_in(diff, "+"), words_in(diff, "-")
        expected = world.words_at(before) - set(removed - added) | set(added - removed)
        assert world.words_at(world.target) == expected, world.story
        assert before in git(project.folder, "rev-list", "--first-parent", world.target).split(), world.story
        if on_accept == "squash":
            assert int(git(project.folder, "rev-list", "--count", f"{before}..{world.target}")) <= 1
        assert git(project.folder, "status", "--porcelain") == "", world.story


async def shown_and_approved(app, world):
    """Approve some of the open reviews, and return the words that each one's diff adds."""
    added = {}
    for attention in await app.inbox():
        if attention.kind != "review":
            await app.resume(attention.ticket)
        elif world.chance.random() < 0.8:
            _, (card,) = await service_of(app).inbox.cards(attention.ticket)
            added[attention.ticket] = set(words_in(card.diff.whole, "+") - words_in(card.diff.whole, "-"))
            await app.approve(attention.id)
    return added


@pytest.mark.parametrize("seed", range(SEEDS // 2))
async def test_a_queue_lands_all_that_was_approved_and_nothing_else_and_stays_green(project, open_app, tmp_path, seed):
    world = World(project, seed)
    commit(project, {"NEWS.txt": "news\n"})
    # Any two words that start with `bad` fail together. Now and then the user commits while a batch is checked.
    check = f"""
        case $PWD in */queue-*) if rm {tmp_path}/commit 2>/dev/null; then
            cd {project.folder}; echo "user$$" | tee -a {tmp_path}/users >> mine.txt
            git add mine.txt; git -c user.name=u -c user.email=u commit -qm Mine; cd "$OLDPWD"
        fi; esac
        [ "$(cat *.txt | grep -c ^bad)" -le 1 ]
        """
    project.write("bide.toml", f"[checks.tests]\ncommand = ['sh', '-c', '''{check}''']")

    async def agents_turn(turn):
        is_told_of_a_failure = any("failed" in getattr(item, "reason", "") for item in turn.inputs)
        for file in turn.workspace.glob("*.txt"):
            dropped = (*MARKERS, f"bad{turn.ticket.id}x") if is_told_of_a_failure else MARKERS
            file.write_text(
                "".join(f"{line}\n" for line in file.read_text().splitlines() if not line.startswith(dropped))
            )
        if not turn.inputs or world.chance.random() < 0.3:
            whose = "slipped" if turn.inputs else world.chance.choice(["agent", "agent", f"bad{turn.ticket.id}x"])
            for name, word in ((world.chance.choice("pq"), world.word(whose)), ("NEWS", world.word("news"))):
                with (turn.workspace / f"{name}.txt").open("a") as file:
                    file.write(f"{word}\n")
        if world.chance.random() < 0.5:
            world.commit(turn.workspace)
        return Ready(summary="Done.")

    on_accept, before = world.chance.choice(["merge", "squash"]), world.words_at("main")
    app, approved = await open_app(w=in_a_worktree(agents_turn, checks=["tests"], on_accept=on_accept)), {}
    for _ in range(5):
        await app.submit("job")
    for _ in range(40):
        await settle(app)
        assert world.words_at("main") - before <= {*lines(tmp_path / "users")}.union(*approved.values())
        if not await app.ls():
            break
        approved |= await shown_and_approved(app, world)
        if world.chance.random() < 0.3:
            (tmp_path / "commit").touch()
    assert [ticket.phase for ticket in await app.ls(all=True)] == ["ended/succeeded"] * 5
    assert world.words_at("main") == before.union(lines(tmp_path / "users"), *approved.values())
    for tip in git(project.folder, "reflog", "--format=%H", "main").split()[:-4]:
        assert sum(word.startswith("bad") for word in world.words_at(tip)) <= 1
