"""Steps for scripted executors, and checks that many tests make."""

from contextlib import contextmanager

import anyio
import pytest

from bide import Action, BideError, Ready

DEPLOY = Action(tool="deploy", args={"target": "staging", "replicas": 2})
COLOUR = {
    "type": "object",
    "properties": {"colour": {"type": "string", "enum": ["red", "blue"]}, "size": {"type": "integer", "default": 3}},
    "required": ["colour"],
}


def act(action, ran):
    """Asks for the action, and adds its approved arguments to `ran`."""

    async def step(turn):
        gate = await turn.gate(action)
        if gate.outcome == "suspend":
            return None
        if gate.outcome == "proceed":
            ran.append(gate.args)
        return Ready(summary=gate.outcome, result=gate.reason)

    return step


class Held:
    """A step that stays in its turn until the test lets it report."""

    def __init__(self, report=None):
        self.entered, self.go, self._report = anyio.Event(), anyio.Event(), report or Ready()

    async def __call__(self, turn):
        await turn.progress("held")
        self.entered.set()
        await self.go.wait()
        return self._report


@contextmanager
def refused(code, saying=None):
    with pytest.raises(BideError, match=saying) as caught:
        yield caught
    assert caught.value.code == code


def texts(inputs):
    return [item["text"] for item in inputs if item["type"] == "message"]
