"""The `Job` that a flow, which is a user's async function, is handed.

Each turn runs the flow again from its start. A call that an earlier turn completed returns its result from the
journal. A call that has to wait ends the turn by raising, so `Replay.wait` and `Replay.unwind` never return.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, TypeVar, overload

from pydantic import BaseModel, ValidationError

from executors.python.replay import Replay, as_json
from schemas.actions import Action
from schemas.durations import parse_duration
from schemas.inputs import Result
from schemas.reports import Ask, Blocked, Ready, Waiting
from schemas.values import JsonObject, explain

Form = TypeVar("Form", bound=BaseModel)


class Job:
    """One ticket, as a Python flow sees it. Await one call at a time."""

    def __init__(self, replay: Replay) -> None:
        self._replay, self._channel, self._journal = replay, replay.channel, replay.journal
        self.ticket = replay.channel.ticket
        self.inputs = replay.channel.inputs
        """What has arrived since the flow last saved its progress."""
        self.dependencies = [Result(**item) for item in self._journal.dependencies()]
        """The results of the tickets that this one was submitted after."""
        self._children: list[int] = []

    @property
    def state(self) -> JsonObject:
        """Return the ticket's state. Changes to it are saved with each step and each report."""
        return self._channel.state

    async def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Run the function once. Later turns get its result from the journal, as JSON."""
        with self._replay.call("step", name) as entry:
            if entry is None:
                entry = await self._replay.run("step", name, lambda: function(*args, **kwargs), if_it_raises="finished")
            return entry["value"]

    async def act(
        self, tool: str, args: JsonObject, function: Callable[[JsonObject], Any], *, diff: str | None = None
    ) -> Any:
        """Put an action to the gate, then call `function` once with the approved arguments."""
        action = Action(tool=tool, args=as_json(args, f"The arguments of {tool}"), diff=diff)
        name = f"{tool}\0{action.digest()}"
        with self._replay.call("act", name) as entry:
            if entry is None:
                gate = await self._channel.gate(action)
                if gate.outcome == "suspend":
                    self._replay.unwind(None)
                if gate.outcome == "refuse":
                    self._replay.raise_refused("act", name, gate.reason)
                entry = await self._replay.run("act", name, lambda: function(gate.args), if_it_raises="cut_off")
            return entry["value"]

    @overload
    async def ask(self, prompt: str, form: None = None) -> str: ...
    @overload
    async def ask(self, prompt: str, form: type[Form]) -> Form: ...
    @overload
    async def ask(self, prompt: str, form: JsonObject) -> JsonObject: ...
    async def ask(self, prompt: str, form: type[BaseModel] | JsonObject | None = None) -> Any:
        """Ask a person, and return the answer.

        If `form` is a Pydantic model, the answer is an instance of it. If it is a JSON Schema, the answer is a dict.
        With no form, the answer is text.
        """
        schema = _schema_of(form) if isinstance(form, type) else form
        field_names = json.dumps(sorted(schema.get("properties", ())) if schema else None)
        name = f"{prompt}\0{hashlib.sha256(field_names.encode()).hexdigest()[:16]}"
        with self._replay.call("ask", name) as entry:
            values = entry["value"] if entry else self._answer(name, prompt, schema, form)
            if isinstance(form, type):
                return form.model_validate(values)
            return values["text"] if form is None else values

    def _answer(self, name: str, prompt: str, schema: JsonObject | None, form: object) -> Any:
        """Return the first valid answer that has arrived. If there is none, end the turn to ask the question."""
        for position, reply in self._journal.replies("answer", "refused").items():
            if reply["type"] == "refused":
                self._replay.raise_refused("ask", name, reply["reason"], position)
            try:
                if isinstance(form, type) and issubclass(form, BaseModel):
                    form.model_validate(reply["values"])
            except ValidationError as error:
                prompt = f"{prompt}\n\nThe last answer was not accepted. {explain(error)}"
            else:
                return self._replay.record_result("ask", name, reply["values"], position)
        self._replay.wait("ask", name, Ask(prompt=prompt, form=schema))

    async def blocked(self, reason: str) -> str:
        """Wait until a person releases the ticket. Return what they wrote, which may be nothing."""
        with self._replay.call("blocked", "") as entry:
            if entry:
                return str(entry["value"])
            if self._journal.open_wait() is None:
                self._replay.wait("blocked", "", Blocked(reason=reason))
            messages = {
                position: item["text"] for position, item in self._journal.replies("message").items() if item["human"]
            }
            return str(self._replay.record_result("blocked", "", "\n".join(filter(None, messages.values())), *messages))

    async def review(self, result: Any, *, summary: str = "") -> str:
        """Offer the result for review. If it is accepted, the ticket ends here. Otherwise return the changes asked
        for.
        """
        with self._replay.call("review", "") as entry:
            if entry:
                return str(entry["value"])
            changes = {
                position: item.get("text") or item.get("note") or item.get("reason") or ""
                for position, item in self._journal.replies("message", "decision", "refused").items()
                if item.get("human", True)
            }
            if not changes:
                self._replay.wait("review", "", ready_report(result, summary))
            return str(self._replay.record_result("review", "", "\n".join(filter(None, changes.values())), *changes))

    async def receive(self, timeout: timedelta | float | str | None = None) -> str | None:
        """Wait for the next message from a person or a machine, and return its text, or None at the timeout.

        A `timeout` that is a number is in seconds.
        """
        with self._replay.call("receive", "") as entry:
            if entry:
                return None if entry["value"] is None else str(entry["value"])
            self._journal.add_inputs(await self._channel.new_inputs())
            for position, message in self._journal.unused_inputs("message").items():
                if message["text"]:
                    return str(self._replay.record_result("receive", "", message["text"], position))
            now = self._channel.now()
            if wait := self._journal.open_wait():
                until = datetime.fromisoformat(wait["until"]) if wait["until"] else None
            elif isinstance(timeout, int | float):
                until = now + timedelta(seconds=timeout)
            else:
                until = None if timeout is None else now + parse_duration(timeout)
            if until and until <= now:
                self._replay.record_result("receive", "", None)
                return None
            self._replay.wait("receive", "", Waiting(until=until), until=until.isoformat() if until else None)

    async def spawn(
        self,
        title: str,
        *,
        key: str | None = None,
        body: str = "",
        executor: str | None = None,
        data: JsonObject | None = None,
    ) -> int:
        """Hand work to a child ticket, once, and return its number. With no key, its place in the flow is the key."""
        key = f"#{len(self._children)}" if key is None else str(key)
        with self._replay.call("spawn", key) as entry:
            if entry:
                child = int(entry["value"])
            else:
                plain = as_json(data, "The child's data")
                child = await self._channel.spawn(title, key=key, body=body, executor=executor, data=plain)
                self._replay.record_result("spawn", key, child)
        self._children.append(child)
        return child

    @overload
    async def join(self, children: int) -> Result: ...

    @overload
    async def join(self, children: Iterable[int] | None = None) -> list[Result]: ...

    async def join(self, children: int | Iterable[int] | None = None) -> Result | list[Result]:
        """Wait `idle` until the given children have ended, and return their results. The default is all children."""
        wanted = [children] if isinstance(children, int) else list(self._children if children is None else children)
        if unknown := set(wanted).difference(self._children):
            raise ValueError(f"join takes what spawn returned, and {unknown.pop()!r} is no child of this ticket")
        with self._replay.call("join", "") as entry:
            known = self._journal.child_results
            if entry:
                ended = entry["value"]
            else:
                if missing := set(wanted).difference(known):
                    self._replay.wait("join", "", Waiting(outcomes=len(missing)))
                ended = self._replay.record_result("join", "", [known[child] for child in wanted])
        results = [Result(**item) for item in ended]
        return results[0] if isinstance(children, int) else results

    async def progress(self, text: str) -> None:
        """Add a line to the ticket's history."""
        await self._channel.progress(text)

    async def usage(self, tokens: int = 0, cost: float = 0) -> None:
        """Add to what the ticket has used. Call this inside a step, or each turn counts it again."""
        await self._channel.usage(tokens, cost)


def ready_report(result: Any, summary: str = "") -> Ready:
    """Return a `Ready` report. The summary defaults to the result if that is text, or to its "summary" key."""
    plain = as_json(result, "The result")
    stated = plain.get("summary") if isinstance(plain, dict) else plain
    return Ready(summary=summary or (stated if isinstance(stated, str) else ""), result=plain)


@lru_cache(maxsize=256)
def _schema_of(model: type[BaseModel]) -> JsonObject:
    return model.model_json_schema()
