"""Many tickets land with one review each, and the branch never goes red."""

import re
from pathlib import Path

import anyio
import pytest

from bide import BideError, Ready
from support.embedded import eventually, in_phase, running, service_of, settle
from support.processes import lines
from support.repository import accept, commit, git, in_a_worktree, runs, writes

MARKERS = re.compile(r"(?m)^(<{7} |={7}$|>{7} ).*\n")


@pytest.fixture
def checked(project, tmp_path):
    """The check fails while there is a file called `broken`. Returns the commits that the queue has run it on."""
    project.write("check.sh", f"""
        case $PWD in */queue-*)
            git rev-parse HEAD >> {tmp_path}/runs
            while [ -e {tmp_path}/wait ]; do sleep 0.02; done
            if rm {tmp_path}/flake 2>/dev/null; then echo by chance; exit 1; fi
        esac
        ! cat broken 2>/dev/null && ! ( [ -e x ] && [ -e y ] )
        """)  # fmt: skip
    project.write("bide.toml", f'[checks.tests]\ncommand = ["sh", "{project / "check.sh"}"]\n')
    return lambda: lines(tmp_path / "runs")


async def own_file(turn):
    return await writes({turn.ticket.title: "x\n"})(turn)


def adds_to(name, resolve=lambda text: MARKERS.sub("", text)):
    """A step that adds a block to that file, and later resolves a conflict in it."""

    async def step(turn):
        file, number = turn.workspace / name, turn.ticket.id
        text = file.read_text()
        file.write_text(resolve(text) if turn.inputs else f"{text.rstrip()}\nbegin {number}\nend {number}\n")
        return Ready(summary="Added.")

    return step


async def approve_all(app):
    for review in sorted(await app.inbox(), key=lambda attention: attention.ticket):
        await app.approve(review.id)


async def submit_and_approve(app, *titles, **options):
    for title in titles:
        await app.submit(str(title), **options)
    await settle(app)
    await approve_all(app)


async def phases(app):
    return [ticket.phase for ticket in await app.ls(all=True)]


@pytest.mark.parametrize("on_accept", ["merge", "squash"])
async def test_tickets_that_are_approved_together_are_checked_once(project, open_app, checked, on_accept):
    app = await open_app(w=in_a_worktree(own_file, checks=["tests"], on_accept=on_accept))
    await submit_and_approve(app, *"pqrs")
    await app.edit(3, priority=1)
    assert [(it["ticket"], it["target"], it["status"]) for it in project.json("queue")] == [
        (number, "main", "queued") for number in (3, 1, 2, 4)
    ]
    assert (await app.show(1)).waiting_for == "its turn in the merge queue for main"
    await settle(app)
    assert await phases(app) == ["ended/succeeded"] * 4 and checked() == [git(project.folder, "rev-parse", "main")]
    added = git(project.folder, "log", "-4", "--reverse", "--first-parent", "-m", "--name-only", "--format=")
    assert added.split() == [*"rpqs"] and await app.queue() == []


async def test_the_ticket_that_fails_is_found_and_the_others_land(project, open_app, checked):
    app = await open_app(w=(worker := in_a_worktree(own_file, checks=["tests"])))
    await submit_and_approve(app, *"xabcydef")
    await settle(app)
    assert await phases(app) == ["ended/succeeded"] * 4 + ["person/review"] + ["ended/succeeded"] * 3
    assert "fails together with main" in worker.seen[8][0]["reason"] and not (project / "y").exists()
    assert len(checked()) <= 8


async def test_a_chance_failure_is_called_flaky_and_blames_nobody(project, open_app, checked, tmp_path):
    app = await open_app(w=in_a_worktree(own_file, checks=["tests"]))
    await submit_and_approve(app, "a", "b")
    (tmp_path / "flake").touch()
    await settle(app)
    assert await phases(app) == ["ended/succeeded"] * 2 and "tests is flaky" in project.bide("log", 2).out


async def test_approving_a_failure_of_the_works_own_does_not_land_it(project, open_app, checked):
    async def mends(turn):
        (turn.workspace / "broken").rename(turn.workspace / "mended")
        return Ready()

    app = await open_app(w=in_a_worktree(*[writes({"broken": "x"})] * 4, mends, checks=["tests"]))
    await app.submit("job")
    assert (await accept(app)).phase == "person/review" and not (project / "broken").exists()
    assert (await accept(app)).phase == "ended/succeeded"
    assert "broken" not in git(project.folder, "log", "-m", "--name-only", "main")


async def test_one_person_is_asked_about_a_red_branch_and_a_fix_lands_the_rest(project, open_app, checked):
    app = await open_app(w=in_a_worktree(own_file, checks=["tests"]))
    await submit_and_approve(app, *"abc")
    commit(project, {"broken": "by the user"})
    await settle(app)
    assert [entry.status for entry in await app.queue()] == ["settling", "branch_fails", "branch_fails"]
    assert "on the branch as it is now" in " ".join(project.bide("show", 1).out.replace("│", " ").split())
    git(project.folder, "revert", "--no-edit", "HEAD")
    await settle(app)
    assert await phases(app) == ["person/review", "ended/succeeded", "ended/succeeded"]


async def test_a_ticket_that_mends_a_red_branch_lands_and_approving_one_asks_about_only_the_next(
    project, open_app, checked
):
    app = await open_app(
        w=in_a_worktree(own_file, checks=["tests"]), fix=in_a_worktree(runs("rm broken"), checks=["tests"])
    )
    await submit_and_approve(app, *"pqrs", executor="w")
    commit(project, {"broken": "by the user"})
    assert (await accept(app, 1)).phase == "ended/succeeded" and [it.id for it in await app.inbox()] == ["2.2"]
    await app.submit("Mend it", executor="fix")
    await accept(app, 5)
    assert await phases(app) == ["ended/succeeded", "person/review", *["ended/succeeded"] * 3]


async def test_no_ticket_is_blamed_for_a_check_that_the_branch_fails(project, open_app, checked):
    project.write(
        "bide.toml", f'{(project / "bide.toml").read_text()}[checks.lint]\ncommand = ["test", "!", "-e", "ugly"]'
    )

    async def step(turn):
        return await (runs("rm ugly") if turn.ticket.title == "fix" else own_file)(turn)

    app = await open_app(w=in_a_worktree(step, checks=["tests", "lint"]))
    await submit_and_approve(app, *"pxy")
    project.bide("pause", 1, 2, 3)
    commit(project, {"ugly": ""})
    await app.submit("fix")
    await app.approve((await settle(app, 4)).attentions[0].id)
    project.bide("resume", 1, 2, 3)
    await settle(app)
    assert await phases(app) == ["ended/succeeded", "ended/succeeded", "person/review", "ended/succeeded"]


async def test_stopping_a_ticket_ends_the_checks_that_it_hangs(project, open_app):
    project.write(
        "bide.toml", '[checks.c]\ncommand = ["sh", "-c", "case $PWD in */queue-*) ! [ -e p ] || sleep 600; esac"]'
    )
    app = await open_app(w=in_a_worktree(own_file, checks=["c"]))
    await submit_and_approve(app, "p", "q")
    async with running(app):
        await eventually(lambda: list(project.work.glob("workspaces/queue-*/p")))
        await app.stop(1)
        await in_phase(app, 2, "ended/succeeded")
    assert not (project / "p").exists()


@pytest.mark.parametrize("meanwhile", ["a commit", "a stop", "a message", "pause --all"])
async def test_what_a_person_does_during_the_checks_counts(project, open_app, checked, tmp_path, meanwhile):
    app = await open_app(w=in_a_worktree(own_file, checks=["tests"]))
    await submit_and_approve(app, "p", "q")
    (tmp_path / "wait").touch()
    async with running(app):
        await eventually(checked)
        assert [entry.status for entry in await app.queue()] == ["checking"] * 2
        match meanwhile:
            case "a commit":
                commit(project, {"mine": "x"})
            case "a stop":
                await app.stop(1)
            case "a message":
                await app.say(1, "Wait")
            case _:
                project.bide("pause", "--all")
        (tmp_path / "wait").unlink()
        if meanwhile == "pause --all":

            async def is_queued_again():
                return (await app.queue())[0].status == "queued"

            await eventually(is_queued_again)
            assert not (project / "q").exists()
            project.bide("resume", "--all")
        await in_phase(app, 2, "ended/succeeded")
    assert (project / "p").exists() == (meanwhile in ("a commit", "pause --all"))
    assert (project / "mine").exists() == (meanwhile == "a commit")
    assert git(project.folder, "rev-parse", "main^{tree}") == git(
        project.folder, "rev-parse", f"{checked()[-1]}^{{tree}}"
    )


async def test_only_the_ticket_that_the_users_edit_is_in_the_way_of_fails(project, open_app):
    app = await open_app(w=in_a_worktree(own_file))
    await submit_and_approve(app, "p", "a.txt", "q")
    project.write("a.txt", "mine\n")
    await settle(app)
    assert await phases(app) == ["ended/succeeded", "person/failed", "ended/succeeded"]


@pytest.mark.parametrize(
    ("name", "start"), [("CHANGELOG.md", "top\n"), ("docs/NEWS", "top"), ("docs/releases.md", "top\n")]
)
async def test_lines_that_are_added_to_a_changelog_are_all_kept(project, open_app, name, start):
    commit(project, {name: start, "bide.toml": 'keep_both = ["docs/rel*.md"]'})
    app = await open_app(w=(worker := in_a_worktree(adds_to(name))))
    await submit_and_approve(app, *"abc")
    await settle(app)
    assert await phases(app) == ["ended/succeeded"] * 3 and len(worker.seen) == 3
    assert (project / name).read_text() == "top\n" + "".join(f"begin {n}\nend {n}\n" for n in (1, 2, 3))


@pytest.mark.parametrize("sandbox", [False, True])
async def test_conflicts_in_code_are_settled_one_at_a_time_with_no_second_review(project, open_app, sandbox):
    commit(project, {"history.py": "top\n"})
    line = "if grep -q '^<<<<<<<' history.py; then sed -i -E '/^(<{7}|={7}|>{7})/d' history.py; else echo $BIDE_TICKET >> history.py; fi"  # noqa: E501
    app = await open_app(w=(worker := in_a_worktree(runs(line), sandbox=sandbox)))
    for _ in range(4):
        await app.submit("job")
    await settle(app)
    assert [set(it.evidence.conflicts_with) | {it.ticket} for it in await app.inbox()] == [{1, 2, 3, 4}] * 4
    assert "It conflicts with tickets 2, 3, 4" in project.bide("show", 1).out
    await app.stop(4)
    assert (await app.show(1)).attentions[0].evidence.conflicts_with == (2, 3)
    await approve_all(app)
    await settle(app)
    assert (await phases(app))[:3] == ["ended/succeeded"] * 3 and len(worker.seen) == 4 + 2
    assert sorted((project / "history.py").read_text().split()) == ["1", "2", "3", "top"]


def slips_in(line):
    async def step(turn):
        await adds_to("a.txt")(turn)
        return await runs(line)(turn) if turn.inputs else Ready()

    return step


@pytest.mark.parametrize(
    "line",
    [
        "echo slipped >> a.txt",
        "echo slipped >> b.txt",
        "echo slipped > new",
        "chmod +x a.txt",
        "git add .; git mv a.txt c.txt",
        "sed -i '/begin 1/d' a.txt",
        "printf 'a\\nbegin 1\\nbegin 2\\nend 1\\nend 2\\n' > a.txt",
        "echo 'a.txt merge=ours' > .gitattributes; git checkout --ours a.txt",
    ],
)
async def test_anything_more_than_keeping_both_sides_is_reviewed(project, open_app, line):
    app = await open_app(w=in_a_worktree(slips_in(line)))
    await submit_and_approve(app, "first", "second")
    (review,) = (await settle(app, 2)).attentions
    assert review.kind == "review" and (project / "a.txt").read_text() == "a\nbegin 1\nend 1\n"
    assert re.search(
        r"accepted by .* in 2\.1, and then conflicted with main in a\.txt.* first", review.work.since_approval
    )
    _, (card,) = await service_of(app).inbox.cards(2)
    assert ("slipped" in card.diff.since_review) == ("slipped" in line)
    assert "+begin 2" in card.diff.whole and ("slipped" not in line or "+begin 2" not in card.diff.since_review)


async def test_a_conflict_in_lines_that_were_changed_is_reviewed_and_the_next_waits_for_that(project, open_app):
    async def replaces(turn):
        return await writes({"a.txt": "1\n2\n" if turn.inputs else f"{turn.ticket.id}\n"})(turn)

    app = await open_app(w=in_a_worktree(replaces), other=in_a_worktree(own_file))
    await submit_and_approve(app, *"abc", executor="w")
    await settle(app)
    await app.submit("apart", executor="other")
    assert (await accept(app, 4)).phase == "ended/succeeded"
    assert [(it.ticket, it.status, it.reason) for it in await app.queue()] == [
        (2, "settling", "a reply to 2.2"),
        (3, "conflicts", "ticket 2 to land, since both change a.txt"),
    ]


@pytest.mark.parametrize(
    ("block", "phase"), [("\n\nf{}\n", "ended/succeeded"), ("if f{}:\n    fail\n", "person/review")]
)
async def test_only_blank_lines_may_be_shared_by_the_two_blocks(open_app, block, phase):
    async def step(turn):
        text = (turn.workspace / "a.txt").read_text()
        return await writes({"a.txt": MARKERS.sub("", text) if turn.inputs else text + block.format(turn.ticket.id)})(
            turn
        )

    app = await open_app(w=in_a_worktree(step))
    await submit_and_approve(app, "first", "second")
    assert (await settle(app, 2)).phase == phase


async def test_a_rule_can_ask_again_about_work_that_is_as_approved(project, open_app):
    project.write("policy.toml", '[[rule]]\nname = "again"\non = "ready"\nas_approved = true\nstrength = "hard"')
    app = await open_app(w=in_a_worktree(adds_to("a.txt")))
    await submit_and_approve(app, "first", "second")
    assert (await settle(app, 2)).attentions[0].rule == "again"


async def test_a_message_ends_the_approval(project, open_app):
    async def is_written_to(turn):
        if [item.type for item in turn.inputs] == ["refused"]:
            await app.say(2, "Do not merge this yet")
        return await adds_to("a.txt")(turn)

    app = await open_app(w=in_a_worktree(is_written_to))
    await submit_and_approve(app, "first", "second")
    assert (await settle(app, 2)).phase == "person/review"


async def test_a_ticket_that_keeps_conflicting_comes_to_a_person(project, open_app):
    app = await open_app(w=in_a_worktree(writes({"a.txt": "theirs\n"}), runs("git merge --abort")))
    await app.submit("job")
    await settle(app)
    commit(project, {"a.txt": "ours\n"})
    assert "conflicts in: a.txt" in (await accept(app)).attentions[0].prompt
    assert (await app.show(1)).phase == "person/blocked"


async def test_two_schedulers_share_a_queue(project, open_app, checked):
    first, second = [await open_app(w=in_a_worktree(own_file, checks=["tests"])) for _ in range(2)]
    await submit_and_approve(first, *"pqr")
    async with anyio.create_task_group() as tasks:
        for app in (first, second):
            tasks.start_soon(settle, app)
    assert await phases(first) == ["ended/succeeded"] * 3 and len(checked()) == 1


async def test_changing_on_accept_while_it_waits_counts(project, open_app):
    await submit_and_approve(await open_app(w=in_a_worktree(own_file)), "p")
    ticket = await settle(await open_app(w=in_a_worktree(own_file, on_accept="keep")))
    assert ticket.activity == "succeeded: kept on bide/1-p" and not (project / "p").exists()


# Undoing


@pytest.mark.parametrize("on_accept", ["merge", "squash"])
async def test_undo_takes_the_work_out_with_no_turn_and_no_review(project, open_app, checked, on_accept):
    app = await open_app(w=(worker := in_a_worktree(own_file, checks=["tests"], on_accept=on_accept)))
    await submit_and_approve(app, *"pqr")
    with pytest.raises(BideError, match="nothing to undo"):
        await app.undo(2)
    await settle(app)
    made = await app.undo(2, key="once")
    assert (made.undoes, (await app.show(2)).undone_by, (await app.undo(2, key="once")).repeated) == (2, made.id, True)
    assert "Ticket 4 undoes ticket 2 already" in project.refusal("undo", 2)["message"]
    assert (await settle(app, made.id)).phase == "ended/succeeded" and (len(worker.seen), len(checked())) == (3, 2)
    assert [(project / name).exists() for name in "pqr"] == [True, False, True]
    assert project.json("undo", made.id)["undoes"] == made.id
    await settle(app)
    assert (project / "q").exists()


async def test_an_undo_that_conflicts_goes_to_the_executor_and_one_that_is_stopped_is_forgotten(project, open_app):
    app = await open_app(w=(worker := in_a_worktree(writes({"a.txt": "new\n"}), writes({"a.txt": "a, later\n"}))))
    await app.submit("job")
    await accept(app)
    commit(project, {"a.txt": "new, later\n"})
    await app.stop((await app.undo(1)).id)
    assert (await app.show(1)).undone_by is None
    made = await app.undo(1)
    assert (await accept(app, made.id)).phase == "ended/succeeded" and "conflicts in: a.txt" in worker.seen[1][0][
        "reason"
    ]
    assert (project / "a.txt").read_text() == "a, later\n"


def test_an_undo_never_runs_a_shell_command_again(project):
    table = 'kind = "shell"\ncommand = ["sh", "-c", "echo ran >> a.txt"]\nworkspace = "worktree"\non_accept = "merge"'
    project.write("bide.toml", f"[executors.w]\n{table}")
    project.bide("submit", "job")
    project.settle()
    commit(project, {"a.txt": "a\nran, later\n"})
    project.bide("undo", 1)
    blocked = project.settle(2)
    assert "Mend its worktree yourself" in blocked["attentions"][0]["prompt"]
    Path(blocked["workspace"], "a.txt").write_text("a\nlater\n")
    project.bide("resume", 2)
    assert project.settle(2)["phase"] == "ended/succeeded" and (project / "a.txt").read_text() == "a\nlater\n"


@pytest.mark.parametrize("how", ["revert", "reset", "edit"])
async def test_a_ticket_that_was_reverted_by_hand_says_so(project, open_app, how):
    app = await open_app(w=in_a_worktree(writes({"a.txt": "new\n"})))
    await app.submit("job")
    assert (await accept(app)).reverted_by_hand is None
    if how == "edit":
        commit(project, {"a.txt": "a\n"})
    else:
        git(project.folder, *(("revert", "--no-edit", "HEAD") if how == "revert" else ("reset", "--hard", "HEAD~")))
    assert "reverted by hand" in project.bide("show", 1).out
    assert "nothing to undo" in project.refusal("undo", 1)["message"]
    if how == "revert":
        git(project.folder, "revert", "--no-edit", "HEAD")
        assert (await app.show(1)).reverted_by_hand is None


# The right work, to the right branch


async def test_the_base_is_fixed_at_the_submit_and_the_card_names_it(project, open_app):
    app = await open_app(w=in_a_worktree(own_file))
    await app.submit("p")
    git(project.folder, "checkout", "-qb", "other")
    assert (await settle(app)).attentions[0].target == "main" and "sends it to main" in project.bide("show", 1).out


@pytest.mark.parametrize(
    ("setting", "base"), [("", "main"), ('default_branch = "develop"', "develop"), ("remote", "next")]
)
async def test_a_schedule_starts_from_the_default_branch(project, open_app, clock, setting, base):
    for name in ("develop", "next", "mine"):
        git(project.folder, "checkout", "-qb", name)
    if setting == "remote":
        git(project.folder, "update-ref", "refs/remotes/origin/next", "HEAD")
        git(project.folder, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/next")
        setting = 'default_branch = "develop"'
    project.write("bide.toml", f'{setting}\n[schedules.s]\ncron = "0 * * * *"\ntitle = "p"\nexecutor = "w"')
    app = await open_app(w=in_a_worktree(own_file))
    await app.run(until_idle=True)
    clock.advance(hours=1)
    assert (await settle(app)).base == base


async def test_a_remotes_branch_is_started_from_and_nothing_is_pushed(project, open_app, tmp_path):
    git(project.folder, "clone", "-q", "--bare", ".", str(tmp_path / "remote"))
    git(project.folder, "remote", "add", "origin", str(tmp_path / "remote"))
    git(project.folder, "fetch", "-q")
    commit(project, {"unpushed": ""})
    app = await open_app(w=in_a_worktree(runs("test ! -e unpushed; touch new")))
    await app.submit("job", base="origin/main")
    assert ((await accept(app)).base, (project / "new").exists(), (project / "unpushed").exists()) == (
        "main",
        True,
        True,
    )
    assert git(tmp_path / "remote", "rev-list", "--count", "main") == "1"


@pytest.mark.parametrize("on_accept", ["merge", "squash", "keep"])
async def test_a_corrected_title_reaches_the_commit(project, open_app, on_accept):
    app = await open_app(w=in_a_worktree(writes({"new": ""}), on_accept=on_accept))
    await app.submit("Fix teh total")
    await settle(app)
    await app.edit(1, title="Fix the total")
    assert git(project.folder, "log", "-1", "--format=%s", (await accept(app)).branch) == "Fix the total"
    assert "teh" not in git(project.folder, "log", "main")


@pytest.mark.parametrize("sandbox", [False, True])
@pytest.mark.parametrize(
    ("line", "is_left"),
    [
        ("git switch -qc side; touch lost; git add .; git commit -qm Side; git switch -q -", True),
        ("echo more >> a.txt; touch lost; git stash -qu", True),
        ("git switch -qc side; touch kept; git add .; git commit -qm Side", False),
        ("echo more >> a.txt; git stash -q; git stash apply -q", False),
    ],
)
async def test_work_that_is_left_aside_is_never_passed_over(project, open_app, sandbox, line, is_left):
    project.write("policy.toml", '[defaults.ready]\nstrength = "none"')
    app = await open_app(w=in_a_worktree(runs(line), sandbox=sandbox))
    await app.submit("job")
    ticket = await settle(app)
    assert ticket.phase == ("person/review" if is_left else "ended/succeeded")
    if is_left:
        (aside,) = ticket.attentions[0].work.changes.left_aside
        assert "lost" in aside and git(project.folder, "rev-parse", aside.rpartition(" ")[2])
