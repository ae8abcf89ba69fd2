"""One ticket taken through the pure lifecycle, with the real Evaluator, and with no database or scheduler."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from evaluator.defaults import PERSONAL
from evaluator.evaluate import Evaluator
from evaluator.policy import load_policy
from orchestrator.lifecycle import commands, machine
from orchestrator.lifecycle.phases import due_at, needs_verdict
from orchestrator.lifecycle.rules.gate import action_signal
from orchestrator.lifecycle.state import Setup
from orchestrator.lifecycle.view import view
from schemas.actors import Actor, Sender
from schemas.tickets import NewTicket
from schemas.usage import Limits

PERSON, BOT = Actor("person", "ops"), Actor("bot", "ci")
NO_OUTPUT = commands.TurnOutput()


class Life:
    """The test plays the people and the executor. Signals are judged as soon as they are raised."""

    def __init__(self, policy="", **setup):
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.events, self.inputs = [], []
        self.use_policy(policy)
        self._setup = Setup(kind="test", workspace="/work", workspace_kind="directory", retries=3, **setup)
        self._keep(machine.submit(1, NewTicket(title="job", executor="worker"), PERSON, self.now))
        self._judge()

    def use_policy(self, text):
        self._evaluator = Evaluator(Path("/project"), load_policy(text))

    @property
    def ticket(self):
        return view(self.state)

    @property
    def phase(self):
        return self.ticket.phase

    @property
    def open(self):
        return [attention.id for attention in self.ticket.attentions]

    def _keep(self, change):
        self.state = change.ticket
        self.events += change.events
        self.inputs += change.inputs
        return change

    def apply(self, command):
        change = self._keep(machine.apply(self.state, command, self.now))
        self._judge()
        return change

    def _verdict(self, signal):
        return self._evaluator.judge(signal).verdict

    def _judge(self):
        if needs_verdict(self.state):
            signal = self.state.pending.signal
            self.apply(commands.ApplyVerdict(self.state.revision, signal, self._verdict(signal)))

    # Time

    def pass_time(self, scheduler=True, **how_long):
        """With no `scheduler`, timers come due and nothing fires them."""
        self.now += timedelta(**how_long)
        due = due_at(self.state)
        if scheduler and due and due <= self.now:
            late = [
                wait
                for wait in self.state.pending.waits
                if wait.attention.deadline and wait.attention.deadline <= self.now
            ]
            verdicts = {wait.attention.number: self._verdict(wait.signal) for wait in late}
            self.apply(commands.FireTimers(self.state.revision, verdicts))

    # The executor

    def claim(self):
        """Start a turn, and return the inputs that it is given."""
        self.apply(commands.Claim("scheduler", "host", self._setup, {"worker": Limits()}, False))
        self._given = self.state.counts.inputs
        unread = self.inputs[self.state.counts.inputs_read :]
        return [item.model_dump(mode="json", exclude_none=True) for item in unread]

    def ask_for(self, action):
        signal = action_signal(self.state, action)
        request = commands.RequestAction(self.state.run.turn.number, NO_OUTPUT, action, signal, self._verdict(signal))
        return self.apply(request).gate

    def end(self, ending):
        self.apply(commands.EndTurn(self.state.run.turn.number, NO_OUTPUT, ending))

    def report(self, report, suspended=False):
        self.end(commands.Reported(report, self._given, suspended))

    def turn(self, report):
        """A whole turn. Returns its inputs."""
        inputs = self.claim()
        self.report(report)
        return inputs

    def wait_on(self, action):
        """A turn that asks for the action, and leaves because it has to wait."""
        self.claim()
        assert self.ask_for(action).outcome == "suspend"
        self.report(None, suspended=True)

    # People

    def answer(self, number, values, seen=None):
        return self.apply(commands.Answer(Sender(PERSON, seen=seen), number, values))

    def approve(self, number, by=PERSON, **options):
        return self.apply(commands.Approve(Sender(by), number, **options))

    def reject(self, number, **options):
        return self.apply(commands.Reject(Sender(PERSON), number, **options))

    def say(self, text, by=PERSON, seen=None, now=False):
        return self.apply(commands.Say(Sender(by, seen=seen), text, now))

    def note(self, text):
        return self.apply(commands.Note(Sender(PERSON), text))

    def pause(self, seen=None):
        return self.apply(commands.Pause(Sender(PERSON, seen=seen), PERSONAL["pause"]))

    def resume(self, seen=None):
        return self.apply(commands.Resume(Sender(PERSON, seen=seen)))

    def stop(self, seen=None):
        return self.apply(commands.Stop(Sender(PERSON, seen=seen), PERSONAL["stop"]))

    def retry(self, seen=None):
        return self.apply(commands.Retry(Sender(PERSON, seen=seen)))


def rule(on, outcome):
    return f'[[rule]]\nname = "mine"\non = "{on}"\n{outcome}'


def soft(then):
    return f'strength = "soft"\ntimeout = "4h"\non_timeout = "{then}"'


def waiting_at(report, policy="", **setup):
    """A ticket whose first turn has made that report."""
    life = Life(policy, **setup)
    life.turn(report)
    return life
