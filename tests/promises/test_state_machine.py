"""Every command, report, timer and restart, in any order, on the real store. The promises hold after each."""

import asyncio
import tempfile
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from bide import Action, Ask, BideError, Blocked, Failed, Orchestrator, Ready, Waiting
from orchestrator.lifecycle import commands as c
from orchestrator.lifecycle.draft import Stale
from orchestrator.lifecycle.phases import due_at, is_runnable, phase
from orchestrator.lifecycle.rules.gate import action_signal
from orchestrator.lifecycle.state import Setup
from orchestrator.lifecycle.view import with_replies
from orchestrator.scheduler.timers import Timers
from schemas.tickets import NewTicket, TicketFilter
from schemas.usage import Limits, Usage
from schemas.work import CheckResult
from support.embedded import Clock, script, service_of, store_of

SOFT = 'strength = "soft"\ntimeout = "1m"\non_timeout = "%s"'
OUTCOMES = ['strength = "none"', 'strength = "hard"', SOFT % "expire", SOFT % "proceed"]
REFUSING = [*OUTCOMES, "refuse = true", SOFT % "refuse", 'strength = "stop"']
policies = st.fixed_dictionaries(
    {},
    optional={on: st.sampled_from(REFUSING) for on in ("action", "question", "ready")}
    | {on: st.sampled_from(OUTCOMES) for on in ("submit", "blocked", "failed")},
)
CUTS = [c.CutShort(how, "cut") for how in ("not_launched", "broke", "interrupted", "crashed", "over_limit")]
REPORTS = [
    Ask(prompt="?"),
    Ready(),
    Blocked(reason="x"),
    Failed(error="x"),
    Failed(error="x", transient=True),
    Waiting(),
]
LIMITS = {"w": Limits(turns=6, tokens=100)}
picks, flags = st.integers(0, 50), st.booleans()


class Promises(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.clock, self.runner = tempfile.TemporaryDirectory(), Clock(), asyncio.Runner()
        self.do, self.tickets, self.seen, self.replies = self.runner.run, [], {}, Counter()
        self.open()

    def open(self):
        self.opening = Orchestrator.open(self.folder.name, executors={"w": script()}, clock=self.clock)
        self.app = self.do(self.opening.__aenter__())
        self.project, self.store = service_of(self.app)._project, store_of(self.app)

    def teardown(self):
        self.do(self.opening.__aexit__(None, None, None))
        self.runner.close()
        self.folder.cleanup()

    def read(self):
        return self.do(self.store.reads.tickets(TicketFilter(ended_too=True)))

    def apply(self, ticket, command):
        async def applying():
            return await (self.store.spawn if isinstance(command, c.Spawn) else self.store.apply)(ticket.id, command)

        return self.do(applying())

    def attempt(self, call):
        """A refusal must change nothing."""
        before = self.read()
        try:
            return self.do(call)
        except BideError:
            assert self.read() == before

    def among(self, pick, condition=lambda _: True):
        found = [ticket for ticket in self.read() if condition(ticket)]
        return found[pick % len(found)] if found else None

    @initialize(policy=policies)
    def start(self, policy):
        self.edit_the_policy(policy)
        self.submit(0, False)
        self.schedule(False, False)

    # People

    @rule(policy=policies)
    def edit_the_policy(self, policy):
        Path(self.folder.name, "policy.toml").write_text(
            "".join(f"[defaults.{on}]\n{it}\n" for on, it in policy.items())
        )

    @precondition(lambda self: len(self.tickets) < 4)
    @rule(pick=picks, waits=flags)
    def submit(self, pick, waits):
        self.do(self.app.submit("job", after=self.among(pick).id if waits else ()))

    @rule(pick=picks, verb=st.sampled_from(["answer", "approve", "approve", "reject", "fork"]), old=flags)
    def reply(self, pick, verb, old):
        if ticket := self.among(pick, lambda ticket: ticket.counts.attentions if old else ticket.pending.waits):
            id = f"{ticket.id}.{pick % ticket.counts.attentions + 1}" if old else ticket.pending.waits[0].attention.id
            done = self.attempt(getattr(self.app, verb)(id, *["yes"] * (verb == "answer")))
            is_closed = done and verb != "fork" and id not in [attention.id for attention in done.attentions]
            self.replies[id] += bool(is_closed)
            assert self.replies[id] <= 1

    @rule(pick=picks, how=st.sampled_from([{}, {"now": True}, {"bot": "ci"}]))
    def say(self, pick, how):
        self.attempt(self.app.say(self.among(pick).id, "text", **how))

    @rule(pick=picks, verb=st.sampled_from(["pause", "resume", "stop", "retry", "note"]))
    def control(self, pick, verb):
        self.attempt(getattr(self.app, verb)(self.among(pick).id, *["text"] * (verb == "note")))

    # The scheduler

    @rule(seconds=st.sampled_from([0, 5, 100]))
    def fire_timers(self, seconds):
        self.clock.advance(seconds=seconds)
        self.do(Timers(self.project, None).run_once())

    @rule(has_checks=flags, has_a_command=flags)
    def schedule(self, has_checks, has_a_command):
        self.fire_timers(0)
        accepting = "command" if has_a_command else "keep"
        setup = Setup(
            kind="stdio", workspace="/", workspace_kind="project", retries=1, has_checks=has_checks, on_accept=accepting
        )
        for ticket in self.read():
            with suppress(Stale):
                self.apply(ticket, c.Claim("scheduler", "host", setup, LIMITS, False))
                assert ticket.run.turn is None and not ticket.outcome

    @rule()
    def restart(self):
        before = self.read()
        self.do(self.opening.__aexit__(None, None, None))
        self.open()
        assert self.read() == before

    # Turns

    def working(self, pick):
        return self.among(
            pick, lambda ticket: ticket.run.turn and not ticket.run.turn.cancelled and ticket.run.stage == "work"
        )

    @rule(pick=picks, tool=st.sampled_from(["deploy", "pay"]), leaves=flags)
    def act(self, pick, tool, leaves):
        if ticket := self.working(pick):
            signal = action_signal(ticket, action := Action(tool=tool))
            verdict = self.do(self.app.evaluate(signal))
            gate = self.apply(
                ticket, c.RequestAction(ticket.run.turn.number, c.TurnOutput(), action, signal, verdict)
            ).gate
            if gate.outcome == "proceed":
                self.check_it_was_allowed(ticket, action, verdict)
            if gate.outcome == "suspend" and leaves:
                self.apply(
                    ticket,
                    c.EndTurn(ticket.run.turn.number, c.TurnOutput(), c.Reported(None, ticket.counts.inputs, True)),
                )

    def check_it_was_allowed(self, before, action, verdict):
        """The policy allowed it, or an approval of this very action did. This trusts history, not the gate."""
        allowed = self.do(self.app.log(before.id))[-1]
        assert (allowed.type, allowed.data["tool"]) == ("allowed", action.tool)
        if allowed.attention:
            approval = self.do(service_of(self.app).inbox.attention(allowed.attention))
            assert (approval.resolution, approval.action) == ("approved", action)
        else:
            assert verdict.word == "none" and action.digest() not in before.gate.cut_off

    @rule(pick=picks, first=st.sampled_from(["deploy", "pay"]))
    def ask_for_another_action_than_the_approved_one(self, pick, first):
        """Random steps seldom get this far."""
        if ticket := self.working(pick):
            self.act(pick, first, leaves=False)
            for wait in self.do(self.store.reads.ticket(ticket.id)).pending.waits:
                self.attempt(self.app.approve(wait.attention.id))
            self.act(pick, "pay" if first == "deploy" else "deploy", leaves=False)

    @rule(pick=picks, tokens=st.sampled_from([0, 60]))
    def checkpoint(self, pick, tokens):
        if ticket := self.working(pick):
            output = c.TurnOutput(usage=Usage(tokens=tokens))
            self.apply(
                ticket,
                c.Checkpoint(ticket.run.turn.number, output, ticket.counts.inputs, {"a": pick}, (pick,), "finished"),
            )

    @precondition(lambda self: len(self.tickets) < 6)
    @rule(pick=picks)
    def spawn(self, pick):
        if (ticket := self.working(pick)) and ticket.relatives.depth < 3:
            self.apply(
                ticket,
                c.Spawn(ticket.run.turn.number, NewTicket(title="child", executor="w"), str(pick), Limits(), None),
            )

    @rule(pick=picks, ending=st.sampled_from(REPORTS * 2 + CUTS), well=flags, goes_on=flags)
    def end_a_turn(self, pick, ending, well, goes_on):
        if not (ticket := self.among(pick, lambda ticket: ticket.run.turn)):
            return
        if ending == Waiting() and well:
            ending = Waiting(until=self.clock() + timedelta(seconds=50), outcomes=ticket.relatives.open_children)
        if not isinstance(ending, c.CutShort):
            ending = {
                "work": c.Reported(
                    ending, ticket.counts.inputs if well else ticket.counts.inputs_read, bool(ticket.pending.waits)
                ),
                "check": c.Checked((CheckResult(name="tests", passed=well),)),
                "accept": c.Accepted("") if well else c.SentBack("It conflicts.", "tip"),
            }[ticket.run.stage]
        self.apply(ticket, c.EndTurn(ticket.run.turn.number, c.TurnOutput(), ending))
        if goes_on:
            self.schedule(False, False)

    @rule(pick=picks)
    def write_from_a_stale_turn(self, pick):
        ticket = self.among(pick)
        if not ticket.is_live(turn := pick % (ticket.counts.turns + 1)):
            with pytest.raises(Stale):
                self.apply(ticket, c.Checkpoint(turn, c.TurnOutput(), 0, {"stale": True}, (), "finished"))

    @invariant()
    def the_promises_hold(self):
        self.tickets, reads = self.read(), self.store.reads
        assert self.do(reads.counts()) == Counter(map(phase, self.tickets))
        waits = {
            wait.attention.id: with_replies(wait.attention) for ticket in self.tickets for wait in ticket.pending.waits
        }
        assert {attention.id: attention for attention in self.do(self.app.inbox())} == waits
        ended = {ticket.id for ticket in self.tickets if ticket.outcome}
        for ticket in self.tickets:
            assert phase(ticket).startswith("person/") == bool(ticket.pending.waits)
            assert all(wait.attention.rule for wait in ticket.pending.waits)
            assert ticket.relatives.forked or ticket.relatives.open_children == sum(
                other.relatives.parent == ticket.id and not other.outcome for other in self.tickets
            )
            wakes_by_itself = (
                ticket.run.turn or is_runnable(ticket) or due_at(ticket) or set(ticket.relatives.awaits) - ended
            )
            assert ticket.outcome or ticket.pending.waits or wakes_by_itself or self.rests(ticket), "It is stuck."
            if (before := self.seen.get(ticket.id)) != ticket:
                assert (before.counts.inputs_read if before else 0) <= ticket.counts.inputs_read <= ticket.counts.inputs
                self.check_history(ticket, self.do(reads.history(ticket.id)))
                assert len(self.do(reads.inputs_and_journal(ticket, 0, 0))[0]) == ticket.counts.inputs
            self.seen[ticket.id] = ticket

    def rests(self, ticket):
        if ticket.pending.idle and ticket.pending.idle.cause == "limit":
            return self.tickets[ticket.relatives.family.root - 1].relatives.family.asker is not None
        return ticket.pending.idle and ticket.counts.last_message <= ticket.counts.inputs_read

    def check_history(self, ticket, events):
        assert [event.number for event in events] == list(range(1, ticket.counts.events + 1))
        closings = ("answered", "approved", "rejected", "released", "expired", "withdrawn")
        closed = [event.attention for event in events if event.type in closings]
        asked = [event.attention for event in events if event.type == "asked"]
        assert sorted(closed + [wait.attention.id for wait in ticket.pending.waits]) == sorted(asked)
        spent = [event.attention for event in events if event.type == "allowed" and event.attention]
        assert len(set(spent)) == len(spent)
        assert set(spent) <= {event.attention for event in events if event.type == "approved"}


TestPromises = Promises.TestCase
TestPromises.settings = settings(max_examples=settings().max_examples // 4, stateful_step_count=60)
