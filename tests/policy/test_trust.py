"""Rules that accept work on its evidence: their conditions, their samples, their suspension, and suggesting them."""

import textwrap
import tomllib

import pytest

from bide import BideError, Ready
from evaluator.learning.acceptance import Decided, suggest_acceptance
from evaluator.rules import EVIDENCE
from support.embedded import settle
from support.repository import commit, in_a_worktree

ACCEPTS = {"name": "small", "on": "ready", "strength": "none"}
AT_BEST = {"checked": True, "tests_notice": True, "weakens_tests": False, "sensitive": False, "conflicts": False}


@pytest.mark.parametrize("fact", EVIDENCE)
@pytest.mark.parametrize("wanted", [True, False])
def test_an_unknown_fact_never_lets_work_through(bench, fact, wanted):
    def words():
        return [bench.judge("ready", paths=("a",), **{fact: value}).word for value in (wanted, not wanted, None)]

    bench.rules(ACCEPTS | {fact: wanted})
    assert words() == ["none", "hard", "hard"]
    bench.rules(ACCEPTS | {"unless": {fact: wanted}})
    assert words() == ["hard", "none", "hard"]
    holds = {"name": "holds", "on": "ready", "strength": "hard"}
    bench.rules(ACCEPTS, holds | {fact: wanted})
    assert words() == ["hard", "none", "hard"]
    bench.rules(ACCEPTS, holds | {"unless": {fact: wanted}})
    assert words() == ["none", "hard", "hard"]


@pytest.mark.parametrize(
    "mistake",
    [{"sample": 1.5}, {"sample": 0.1, "strength": "hard"}, {"sample": 0.1, "on": "action"}],
)
def test_only_a_rule_that_accepts_work_has_a_sample(bench, mistake):
    with pytest.raises(BideError, match="sample"):
        bench.rules(ACCEPTS | mistake)


def test_a_sample_is_the_draws_below_it(bench):
    bench.rules(ACCEPTS | {"sample": 0.25})
    assert [bench.judge("ready", draw=number / 8).sampled for number in range(8)] == [True] * 2 + [False] * 6


def test_eval_takes_facts(project):
    project.write("bide.toml", "")
    project.write("policy.toml", '[[rule]]\nname = "small"\non = "ready"\ntests_notice = true\nstrength = "none"')
    asked = ("policy", "eval", "--on", "ready")
    assert "none" in project.bide(*asked, "--fact", "tests_notice=true").out.splitlines()[-1]
    assert "hard" in project.bide(*asked).out.splitlines()[-1]
    assert "tests_notice" in project.bide(*asked, "--fact", "test_notice=true", status=2).err


@pytest.fixture
async def desk(project, open_app):
    """Each ticket writes the files that its title names. A check passes it."""

    async def work(turn):
        for name in turn.ticket.title.split():
            (turn.workspace / name).parent.mkdir(exist_ok=True)
            (turn.workspace / name).write_text(f"{turn.ticket.id}\n")
        return Ready(summary="Written.")

    commit(project, {"a.txt": "a\n"})
    project.write("bide.toml", '[checks.tests]\ncommand = ["true"]')
    return await open_app(w=in_a_worktree(work, checks=["tests"]))


def trust_small_work(project, outcome='strength = "none"', name="small"):
    rule = f'[[rule]]\nname = "{name}"\non = "ready"\nchecked = true\nsensitive = false\n'
    project.write("policy.toml", rule + textwrap.dedent(outcome))


async def finish(app, title):
    return await settle(app, (await app.submit(title)).id)


def record(project):
    (rule,) = project.json("stats")["accepting_rules"]
    return {name: value for name, value in rule.items() if value and name != "rule"}


async def test_undoing_its_work_suspends_a_rule_until_a_person_trusts_it(project, desk, open_app):
    trust_small_work(project)
    assert (await finish(desk, "one")).phase == "ended/succeeded"
    assert (await finish(desk, "Makefile")).attentions[0].rule == "default"
    await desk.approve("2.1")
    await settle(desk)
    await desk.undo(2)
    assert (await finish(desk, "two")).phase == "ended/succeeded"
    await desk.undo(1, by="ann")
    (review,) = (await finish(desk, "three")).attentions
    assert review.rule == "small" and "undid ticket 1" in review.reason and "bide policy trust small" in review.reason
    assert not (project / "one").exists() and "small is suspended" in project.bide("policy", "check").out
    assert record(project).keys() == {"accepted", "undone", "suspended"}
    assert project.bide("stats").out.split("UNDONE")[1].split()[:7] == ["NOW", "small", "2", "0", "0", "1", "suspended"]
    assert "small" in project.refusal("policy", "trust", "smal")["message"]
    assert project.json("policy", "trust", "small") == {"trusted": "small"}
    assert (await finish(desk, "four")).phase == "ended/succeeded"
    assert record(project) == {"accepted": 3, "undone": 1}
    assert "not suspended" in project.refusal("policy", "trust", "small")["message"]


@pytest.mark.parametrize("reply", ["reject", "say"])
async def test_rejecting_a_sample_suspends_its_rule(project, desk, reply):
    trust_small_work(project, 'strength = "none"\nsample = 1')
    assert (await finish(desk, "one")).attentions[0].sampled and (await finish(desk, "two")).attentions[0].sampled
    await desk.approve("1.1")
    await (desk.reject("2.1", note="No") if reply == "reject" else desk.say(2, "No"))
    # Editing the rule does not lift that.
    trust_small_work(project)
    assert "rejected 2.1" in (await finish(desk, "three")).attentions[0].reason
    figures = project.json("stats")
    assert (figures["landed"], figures["reviews_per_landed_ticket"]) == (1, 1)
    assert (record(project)["sampled"], record(project)["rejected"]) == (2, 1)
    await desk.trust("small")
    assert (await finish(desk, "four")).phase == "ended/succeeded"
    assert project.json("stats")["reviews_per_landed_ticket"] == 0.5


async def test_a_ticket_is_drawn_once(desk):
    await finish(desk, "one")
    for again in (desk.retry, desk.check, lambda ticket: desk.say(ticket, "Again")):
        await again(1)
        await settle(desk)
    await finish(desk, "two")

    async def draws(ticket):
        signals = [event.data["signal"] for event in await desk.log(ticket) if event.type == "judged"]
        return [signal["draw"] for signal in signals if signal["on"] == "ready"]

    first, *others = await draws(1)
    assert others == [first] * 3 and await draws(2) != [first]


async def test_a_rule_that_accepts_after_a_wait_is_counted_and_suspended_too(project, desk, clock):
    trust_small_work(project, 'strength = "soft"\ntimeout = "1h"\non_timeout = "proceed"', name="default-small")
    clock.advance(hours=-3)
    await finish(desk, "one")
    clock.advance(hours=1.5)
    await finish(desk, "two")
    assert (await desk.show(1)).phase == "ended/succeeded" and record(project) == {"accepted": 1}
    await desk.undo(1)
    clock.advance(hours=1.5)
    (review,) = (await settle(desk, 2)).attentions
    assert review.strength == "hard" and "suspended" in review.reason


async def approve_each(app, *titles):
    for title in titles:
        ticket = await finish(app, title)
        await app.approve(ticket.attentions[0].id)
        await settle(app)


async def test_a_suggested_rule_says_what_it_rests_on_and_accepts_such_work(project, desk):
    await approve_each(desk, "docs/a", "docs/b")
    await finish(desk, "docs/c")
    # Running the checks again says nothing against the work.
    await desk.check(3)
    await desk.approve((await settle(desk, 3)).attentions[0].id)
    await desk.reject((await finish(desk, "src/a")).attentions[0].id, note="No")
    printed = project.bide("policy", "suggest").out
    assert "accepted 3 of your 4 reviews, and you rejected and undid none" in printed and "63%" in printed
    (rule,) = tomllib.loads(printed)["rule"]
    assert (rule["path"], rule["sample"]) == ("docs/**", 0.5)
    project.write("policy.toml", printed.replace("sample = 0.5", ""))
    assert (await finish(desk, "docs/d")).phase == "ended/succeeded"
    assert (await finish(desk, "src/b")).phase == "person/review"
    assert project.json("policy", "suggest") == []


@pytest.mark.parametrize("doubt", ["reject", "comment", "message", "stop", "undo"])
async def test_no_rule_is_suggested_that_a_person_has_contradicted(project, desk, doubt):
    await approve_each(desk, "docs/a", "docs/b", "docs/c")
    await finish(desk, "docs/d")
    assert len(project.json("policy", "suggest")) == 1
    if doubt == "undo":
        await desk.approve("4.1")
        await settle(desk)
    await {
        "reject": lambda: desk.reject("4.1", note="No"),
        "comment": lambda: desk.reject("4.1", comments=[{"path": "docs/d", "line": 1, "text": "Reword this"}]),
        "message": lambda: desk.say(4, "Reword it"),
        "stop": lambda: desk.stop(4),
        "undo": lambda: desk.undo(4),
    }[doubt]()
    assert project.json("policy", "suggest") == []


def decided(bench, paths, was_good=True, **facts):
    signal = bench.signal("ready", paths=tuple(paths.split()), lines=5, **AT_BEST | facts)
    return Decided("1.1", signal, bench.evaluator.judge(signal), was_good)


def test_two_rules_are_not_suggested_that_would_together_accept_what_was_rejected(bench):
    history = [decided(bench, path) for path in ["docs/a"] * 4 + ["src/a"] * 3]
    found = suggest_acceptance([*history, decided(bench, "docs/a src/a", was_good=False)], 3)
    assert [it.rule["path"] for it in found] == ["docs/**"]


def test_no_rule_is_suggested_that_would_accept_rejected_work_with_the_help_of_one_in_force(bench):
    bench.rules(ACCEPTS | {"path": "docs/**"})
    history = [decided(bench, "src/a") for _ in range(3)]
    assert suggest_acceptance([*history, decided(bench, "docs/a src/a", was_good=False)], 3) == []


def test_a_rejection_with_unknown_evidence_counts_against_a_rule(bench):
    history = [decided(bench, "src/a") for _ in range(3)]
    assert suggest_acceptance([*history, decided(bench, "src/a", was_good=False, tests_notice=None)], 3) == []
    (found,) = suggest_acceptance([*history, decided(bench, "src/a", was_good=False, tests_notice=False)], 3)
    assert found.rule["tests_notice"] is True
