"""The evidence that leads a review, and the files that an executor attaches to its report."""

import json
from pathlib import Path

import anyio
import pytest

from bide import Ask, Ready
from orchestrator.sources.cards import parts_of
from schemas.attachments import LARGEST, MOST
from schemas.reviews import ITS_CLAIM
from support.agents import require_a_sandbox
from support.embedded import eventually, in_phase, running, service_of, settle
from support.processes import lines
from support.project import only
from support.repository import accept, commit, git, in_a_worktree, runs, writes

CODE, ITS_TEST = {"a.txt": "new\n"}, {"tests/test_new.sh": "grep -q new a.txt\n"}


@pytest.fixture
def configure(project, tmp_path):
    """The check `tests` runs every script in the folder of that name, and records where it was run."""
    commit(project, {"tests/test_old.sh": "assert () { :; }\nassert it\n"})

    def configure(more="", first=""):
        line = f"basename $PWD >> {tmp_path}/runs; {first} for test in tests/*.sh; do sh $test || exit 1; done"
        project.write("bide.toml", f'[checks.tests]\ncommand = ["sh", "-c", {json.dumps(line)}]\n{more}')

    configure()
    return configure


@pytest.fixture
def review_of(open_app, configure):
    async def review_of(step, checks=("tests",)):
        app = await open_app(w=in_a_worktree(writes(step) if isinstance(step, dict) else step, checks=list(checks)))
        ticket = await app.submit("job")
        (review,) = (await settle(app, ticket.id)).attentions
        return review

    return review_of


def card(project, id):
    return " ".join(project.bide("show", id).out.replace("│", "").split())


def notice(review):
    return review.evidence.tests_notice, review.work.changes.why_tests_notice


async def test_tests_that_fail_without_the_work_notice_it(project, review_of, tmp_path):
    review = await review_of(CODE | ITS_TEST)
    assert review.evidence.model_dump(mode="json") == {
        "checks_ran": ["tests"],
        "tests_notice": True,
        "weakened_tests": [],
        "sensitive": [],
        "conflicts_with": [],
    }
    shown = card(project, review.id)
    assert shown.index("tests passed") < shown.index("its tests fail without it") < shown.index(f"{ITS_CLAIM} Written.")
    assert "2 files, 3 lines" in project.bide("inbox", env={"COLUMNS": "120"}).out
    assert "trial" not in git(project.folder, "worktree", "list") + git(project.folder, "for-each-ref")
    # The second ticket does not try the base again. A failure is tried twice.
    await review_of(CODE | ITS_TEST)
    assert lines(tmp_path / "runs") == ["1", "trial-1", "trial-1", "trial-1", "2", "trial-2", "trial-2"]


@pytest.mark.parametrize(
    ("files", "why"),
    [
        (CODE | {"tests/test_new.sh": "true\n"}, "its tests pass without the rest of it"),
        (CODE, "it adds no test and changes none"),
        ({"tests/test_new.sh": "true\n"}, "it changes nothing but tests"),
    ],
)
async def test_work_that_its_tests_do_not_notice(review_of, files, why):
    assert notice(await review_of(files)) == (False, why)


async def test_on_a_red_base_it_is_unknown(project, review_of):
    commit(project, {"tests/test_red.sh": "grep -q new a.txt\n"})
    assert notice(await review_of(CODE | ITS_TEST)) == (None, "the checks fail on its base")
    assert "unknown whether its tests notice it" in card(project, 1)


async def test_it_is_unknown_while_the_checks_fail(review_of):
    assert notice(await review_of(CODE | {"tests/test_new.sh": "false\n"})) == (None, "its checks fail")


async def test_a_test_that_fails_only_once_has_noticed_nothing(review_of, tmp_path):
    flaky = f"grep -q new a.txt || ! mkdir {tmp_path}/failed\n"
    assert (await review_of(CODE | {"tests/test_new.sh": flaky})).evidence.tests_notice is False


async def test_a_test_that_never_ends_without_the_work_has_not_failed(configure, review_of):
    configure('timeout = "3s"')
    found, why = notice(await review_of(CODE | {"tests/test_new.sh": "grep -q new a.txt || sleep 600\n"}))
    assert found is None and "could not be run to their end" in why


async def test_tests_in_the_same_file_as_the_code_cannot_be_tried_alone(review_of):
    review = await review_of({"src/lib.rs": "fn new() {}\n#[test]\nfn works() {}\n"})
    assert notice(review) == (None, "they are in the same files as its code")


async def test_a_linter_that_fails_on_a_test_file_shows_nothing(configure, review_of):
    configure('[checks.lint]\ncommand = ["sh", "-c", "grep -q new a.txt || ! ls */*new.sh"]')
    files = CODE | {"tests/test_new.sh": "true\n"}
    assert (await review_of(files, ["tests", "lint"])).evidence.tests_notice is False
    assert notice(await review_of(files, ["lint"])) == (None, "none of the checks runs tests")


async def test_a_check_can_say_which_files_are_its_tests(configure, review_of):
    configure('tests = ["proofs/"]', first="[ ! -d proofs ] || sh proofs/a.sh || exit 1;")
    assert (await review_of(CODE | {"proofs/a.sh": "grep -q new a.txt\n"})).evidence.tests_notice is True


def test_a_reviewer_has_no_test_files(project):
    project.write(
        "bide.toml", '[checks.eye]\nexecutor = "w"\ntests = "t/"\n[executors.w]\nkind = "shell"\ncommand = "x"'
    )
    assert "only a check with a command" in project.refusal("submit", "job")["message"]


async def test_with_no_check_the_card_says_so_and_the_diff_is_still_read(project, review_of):
    review = await review_of(runs("git rm -q tests/test_old.sh; echo {} > package.json"), checks=())
    found = review.evidence
    assert (found.checks_ran, found.tests_notice) == ((), None)
    assert (found.weakened_tests, found.sensitive) == (("tests/test_old.sh",), ("package.json",))
    shown = card(project, review.id)
    for said in ("No check ran", "tests/test_old.sh (deleted)", "package.json (dependencies)"):
        assert said in shown


async def test_the_trial_waits_until_no_other_ticket_needs_its_slot(project, open_app, configure, tmp_path):
    go = tmp_path / "go"
    configure(first=f"until [ -e {go} ]; do sleep 0.05; done;")
    project.write("bide.toml", "heavy_slots = 1\n" + (project / "bide.toml").read_text())
    tested, plain = (in_a_worktree(writes(files), checks=["tests"]) for files in (CODE | ITS_TEST, {"b.txt": "new\n"}))
    app = await open_app(tested=tested, plain=plain)

    async def has_reported():
        return any(event.type == "reported" for event in await app.log(2))

    async with running(app):
        await app.submit("first", executor="tested")
        await eventually(lambda: lines(tmp_path / "runs"))
        await app.submit("second", executor="plain")
        await eventually(has_reported)
        await anyio.Path(go).touch()
        await in_phase(app, 1, "person/review")
    assert lines(tmp_path / "runs")[:3] == ["1", "2", "trial-1"]


@pytest.mark.suite("sandbox")
def test_the_tests_are_tried_in_the_sandbox(project, tmp_path):
    require_a_sandbox()
    (outside := tmp_path / "outside").mkdir()
    work = f"echo new > a.txt; mkdir tests; echo 'touch {outside}/mark; grep -q new a.txt' > tests/a.sh"
    project.write(
        "bide.toml",
        f"""
        checks.tests.command = ["sh", "-c", "[ ! -d tests ] || sh tests/a.sh"]
        [executors.job]
        kind = "shell"
        command = ["sh", "-c", "{work}"]
        workspace = "worktree"
        sandbox = true
        checks = ["tests"]
        """,
    )
    project.write("policy.toml", '[defaults.ready]\nstrength = "hard"')
    project.bide("submit", "job")
    assert only(project.settle())["evidence"]["tests_notice"] is True
    assert not (outside / "mark").exists()


async def test_a_chat_card_leads_with_the_evidence_and_names_the_attachments(open_app, configure):
    files = CODE | ITS_TEST | {"Makefile": "", ".attachments/run.log": "ran"}
    report = Ready(summary="All is well.", attachments=[".attachments/run.log"])
    app = await open_app(w=in_a_worktree(writes(files, report), checks=["tests"]))
    await app.submit("job")
    await settle(app)
    _, (card,) = await service_of(app).inbox.cards(1)
    texts = [part.text for part in parts_of(card, 10_000)]
    evidence = "tests passed; its tests fail without it; look closely at Makefile (the checks' settings)"
    assert texts[:3] == [evidence, ITS_CLAIM, "All is well."] and "It attached run.log." in texts[3]


async def test_what_a_build_left_is_not_on_the_card(project, review_of):
    commit(project, {".gitignore": "dist/\n*.secret\n"})
    review = await review_of({"dist/app.js": "built", "notes.secret": "mine"})
    assert review.work.changes.ignored == ("notes.secret",)


# Attachments


async def test_attachments_are_on_the_card_and_not_in_the_work(project, open_app):
    files = CODE | {".attachments/shot.png": "picture", ".attachments/spare.png": "unused", "out/shot.png": "other"}
    report = Ready(summary="Look.", attachments=[".attachments/shot.png", "out/shot.png"])
    app = await open_app(w=in_a_worktree(writes(files, Ask(prompt="Go on?")), report))
    await app.submit("job")
    await settle(app)
    await app.say(1, "Yes")
    work = (await settle(app)).attentions[0].work
    assert (work.changes.paths, work.changes.ignored) == (("a.txt", "out/shot.png"), ())
    assert [await app.attachment(1, it.name) for it in work.attachments] == [b"picture", b"other"]
    assert "bide attachment 1 shot-2.png" in project.bide("show", "1.2").out
    # The files are still there for a report that follows a rejection.
    await app.reject("1.2", note="Again")
    assert (await settle(app)).attentions[0].work.attachments == work.attachments
    await accept(app)
    assert not (project / ".attachments").exists() and await app.attachment(1, "shot.png") == b"picture"


async def test_a_projects_own_folder_of_that_name_is_part_of_its_work(project, review_of):
    commit(project, {".attachments/logo.png": "logo"})
    review = await review_of(writes({".attachments/new.png": "new"}, Ready(attachments=[".attachments/new.png"])))
    assert review.work.changes.paths == (".attachments/new.png",) and len(review.work.attachments) == 1


async def test_only_ordinary_files_in_the_workspace_are_attached(open_app, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "private").write_text("private")
    refused = {
        str(outside / "private"): "outside the workspace",
        "../../private": "outside the workspace",
        ".attachments/link": "has a link",
        ".attachments/linked/private": "has a link",
        ".attachments/pipe": "not an ordinary file",
        ".attachments": "not an ordinary file",
        "missing/shot.png": "no such file",
        ".attachments/huge": "over the limit of 25 MB",
    }
    line = (
        f"mkdir .attachments; cd .attachments; ln -s {outside}/private link; ln -s {outside} linked; mkfifo pipe; "
        f"head -c {LARGEST + 1} /dev/zero > huge; echo fine > fine"
    )
    app = await open_app(w=in_a_worktree(runs(line, Ready(attachments=[*refused, "nul\0", ".attachments/fine"]))))
    await app.submit("job")
    ticket = await settle(app)
    work = ticket.attentions[0].work
    assert [it.name for it in work.attachments] == ["fine"] and work.changes.paths == ()
    said = [line for event in await app.log(1) for line in event.text.splitlines()]
    for path, why in refused.items():
        assert any(line.startswith(f"{path} was not attached.") and why in line for line in said), path
    assert Path(ticket.workspace, ".attachments/huge").exists() and not Path(ticket.workspace, "missing").exists()


async def test_a_report_has_only_so_many_attachments(review_of):
    files = {f".attachments/{number}.log": str(number) for number in range(MOST + 1)}
    assert len((await review_of(writes(files, Ready(attachments=list(files))))).work.attachments) == MOST


async def test_a_password_is_masked_in_an_attached_log(open_app):
    form = {"type": "object", "properties": {"key": {"type": "string", "format": "password"}}}
    log = writes({".attachments/run.log": "sent made-up-key"}, Ready(attachments=[".attachments/run.log"]))
    app = await open_app(w=in_a_worktree(Ask(prompt="Key?", form=form), log))
    await app.submit("job")
    await settle(app)
    await app.answer("1.1", {"key": "made-up-key"})
    await settle(app)
    content = await app.attachment(1, "run.log")
    assert content.startswith(b"sent ") and b"made-up-key" not in content
