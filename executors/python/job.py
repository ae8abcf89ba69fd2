"""The `Job` that a flow, which is a user's async function, is handed.

Each turn runs the flow again from its start. A call that an earlier turn completed gets its outcome from the journal.
The functions that are handed to the replay run only for a call that the journal does not have.
"""

import asyncio
import hashlib
import inspect
import json
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import lru_cache, partial
from os import PathLike, fspath
from typing import Any, TypeVar, overload

from pydantic import BaseModel, ValidationError

from executors.python.arguments import digest, members_of
from executors.python.calls import Look
from executors.python.objects import fields_of
from executors.python.replay import Replay
from executors.python.typed import as_json, fields_for, result_from
from schemas.actions import Action
from schemas.forms.forms import asked_again
from schemas.inputs import Result
from schemas.reports import Ask, Blocked, Ready, Report, Waiting
from schemas.text.durations import parse_duration
from schemas.tickets import Brief
from schemas.values import JsonObject, copied, explain

_SHORTEST_PASSWORD = 4
_CAN_CHANGE = ("title", "body", "id")
Form = TypeVar("Form", bound=BaseModel)
HowLong = timedelta | float | str | None
"""A number is in seconds, and text is a duration such as "2h"."""


class Job:
    """One ticket, as a Python flow sees it. Its calls can run side by side, under `gather` or in a task group."""

    def __init__(self, replay: Replay) -> None:
        self._replay, self._channel, self._journal = replay, replay.channel, replay.journal
        self._note_any_edit()
        self._patches = {entry["patch"]: entry["is"] for entry in self._journal.entries if "patch" in entry}
        self.inputs = replay.channel.inputs
        """What has arrived since the flow last saved its progress."""
        self.dependencies = [Result(**item) for item in self._journal.dependencies()]
        """The results of the tickets that this one was submitted after."""
        self._children: list[int] = []
        self._passwords: list[str] = []

    @property
    def state(self) -> JsonObject:
        """Return the ticket's state. Changes to it are saved with each step and each report."""
        return self._channel.state

    def _note_any_edit(self) -> None:
        """A fork counts as an edit, since it has the journal of a ticket with another id."""
        now = [getattr(self._channel.ticket, name) for name in _CAN_CHANGE]
        self._versions = [(at, it["ticket"]) for at, it in enumerate(self._journal.entries) if "ticket" in it]
        if not self._versions or self._versions[-1][1] != now:
            self._versions.append((self._journal.add({"ticket": now}), now))

    @property
    def ticket(self) -> Brief:
        """Return the ticket. Until the flow has come to where it was edited or forked, it reads as it did before."""
        if len(self._versions) == 1:
            return self._channel.ticket
        reached = self._replay.recorded.reached()
        then = next((it for at, it in self._versions[::-1] if at < reached), self._versions[0][1])
        return self._channel.ticket.model_copy(update=dict(zip(_CAN_CHANGE, then, strict=False)))

    def patched(self, name: str) -> bool:
        """Say whether to take the new way. That is false only for a ticket that had passed this point before."""
        if name not in self._patches:
            self._patches[name] = self._replay.recorded.reached() == len(self._journal.entries)
            self._journal.add({"patch": name, "is": self._patches[name]})
        return bool(self._patches[name])

    async def _wait(self, kind: str, name: str, arguments: list[Any], look: Look) -> Any:
        call = self._replay.begin(kind, name, lambda: {"0": tuple(arguments)}, look)
        return copied((await self._replay.outcome_of(call))["value"])

    async def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Run the function once. The result is kept as JSON, and comes back as the model that it is annotated with."""
        members, annotated = (
            partial(members_of, function, args, kwargs),
            args[0] if function is asyncio.to_thread else function,
        )
        call = self._replay.begin("step", name, members)
        entry = await self._replay.outcome_of(
            call, lambda: _result_of("step", function(*args, **kwargs), annotated), members
        )
        return result_from(entry, annotated)

    async def act(
        self, tool: str, args: JsonObject, function: Callable[[JsonObject], Any], *, diff: str | None = None
    ) -> Any:
        """Put an action to the gate, then call `function` once with the approved arguments."""
        action = Action(tool=tool, args=as_json(args, f"The arguments of {tool}"), diff=diff)

        async def work() -> JsonObject | None:
            gate = await self._channel.gate(action)
            if gate.outcome == "proceed":
                return await _result_of("act", function(gate.args), function)
            return {"refused": gate.reason} if gate.outcome == "refuse" else None

        return result_from(
            await self._replay.outcome_of(self._replay.begin("act", self._name_of(action), dict), work), function
        )

    def _name_of(self, action: Action) -> str:
        """An action from before the workspace was moved is in the journal under the paths that it had then."""
        for renamed, names in self._journal.moved_actions.items():
            text = action.model_dump_json()
            for old, new in renamed:
                then, now = (json.dumps(path, ensure_ascii=False)[1:-1] for path in (old, new))
                text = text.replace(now, then)
            if (name := f"{action.tool}\0{Action.model_validate_json(text).digest()}") in names:
                return name
        name = f"{action.tool}\0{action.digest()}"
        if self._passwords and not any(entry.get("name") == name for entry in self._journal.entries):
            # A ticket that is retried may be given another password.
            text = json.dumps(action.args, sort_keys=True, ensure_ascii=False)
            for password in self._passwords:
                text = text.replace(json.dumps(password, ensure_ascii=False)[1:-1], "")
            return f"{action.tool}\0{digest(text)}"
        return name

    @overload
    async def ask(self, prompt: str, form: None = None, *, timeout: HowLong = None) -> str: ...
    @overload
    async def ask(self, prompt: str, form: type[Form], *, timeout: HowLong = None) -> Form: ...
    @overload
    async def ask(self, prompt: str, form: JsonObject, *, timeout: HowLong = None) -> JsonObject: ...
    async def ask(
        self, prompt: str, form: type[BaseModel] | JsonObject | None = None, *, timeout: HowLong = None
    ) -> Any:
        """Ask a person, and return the answer. At the timeout, withdraw the question and raise TimeoutError.

        If `form` is a Pydantic model, the answer is an instance of it. If it is a JSON Schema, the answer is a dict.
        With no form, the answer is text.
        """
        schema, duration = _schema_of(form) if isinstance(form, type) else form, _duration_of(timeout)
        field_names = json.dumps(sorted(schema.get("properties", ())) if schema else None)

        def look(call: str) -> JsonObject | Report:
            shown, asked = prompt, schema
            for position, reply in self._journal.replies(call, "answer", "refused").items():
                if reply["type"] == "refused":
                    return {"refused": reply["reason"], "took": [position]}
                try:
                    if isinstance(form, type):
                        form.model_validate(reply["values"])
                except ValidationError as error:
                    shown = f"{shown}\n\nThe last answer was not accepted. {explain(error)}"
                    asked = schema and asked_again(schema, reply["values"])
                else:
                    return {"value": reply["values"], "took": [position]}
            until = self._until(call, duration)
            if until and until <= self._channel.now():
                return fields_of(TimeoutError(f"Nobody answered in time: {prompt}"))
            return Ask(prompt=shown, form=asked, until=until)

        name = f"{prompt}\0{hashlib.sha256(field_names.encode()).hexdigest()[:16]}"
        values = await self._wait("ask", name, [], look)
        hidden = [key for key, it in (schema or {}).get("properties", {}).items() if '"password"' in json.dumps(it)]
        passwords = [str(values[key]) for key in hidden if len(str(values.get(key) or "")) >= _SHORTEST_PASSWORD]
        self._passwords += passwords
        self._replay.describer.stand_ins += passwords
        if isinstance(form, type):
            return form.model_validate(values)
        return values["text"] if form is None else values

    def _until(self, call: str, duration: timedelta | None) -> datetime | None:
        """Return when a wait is over. Its time counts from the end of the first turn that ended in it."""
        if wait := self._journal.open_wait(call):
            return datetime.fromisoformat(wait["until"]) if wait.get("until") else None
        return None if duration is None else self._channel.now() + duration

    async def blocked(self, reason: str) -> str:
        """Wait until a person releases the ticket. Return what they wrote, which may be nothing."""
        report = Blocked(reason=reason)

        def look(call: str) -> JsonObject | Report:
            if self._journal.open_wait(call) is None:
                return report
            messages = self._journal.replies(call, "message").items()
            return _joined({position: item["text"] for position, item in messages if item["human"]})

        return str(await self._wait("blocked", "", [], look))

    async def review(self, result: Any, *, summary: str = "", attachments: Iterable[str | PathLike[str]] = ()) -> str:
        """Offer the result for review. If it is accepted, the ticket ends here. Otherwise return the changes asked
        for.
        """
        report = ready_report(result, summary).model_copy(update={"attachments": tuple(map(fspath, attachments))})

        def look(call: str) -> JsonObject | Report:
            changes = {
                position: item.get("text") or item.get("note") or item.get("reason") or ""
                for position, item in self._journal.replies(call, "message", "decision", "refused").items()
                if item.get("human", True)
            }
            return _joined(changes) if changes else report

        return str(await self._wait("review", "", [], look))

    async def receive(self, timeout: HowLong = None) -> str | None:
        """Wait for the next message from a person or a machine, and return its text, or None at the timeout."""
        duration = _duration_of(timeout)

        def look(call: str) -> JsonObject | Report:
            for position, message in self._journal.unused_inputs("message").items():
                if message["text"]:
                    return {"value": message["text"], "took": [position]}
            until = self._until(call, duration)
            return {"value": None} if until and until <= self._channel.now() else Waiting(until=until)

        text: str | None = await self._wait("receive", "", [], look)
        return text

    async def spawn(
        self,
        title: str,
        *,
        key: str | None = None,
        body: str = "",
        executor: str | None = None,
        data: JsonObject | None = None,
        after: int | str | Iterable[int | str] = (),
    ) -> int:
        """Hand work to a child ticket, once, and return its number. With no key, it is known by its arguments.

        It starts once the earlier children in `after` have succeeded. Each is named by its number or its key.
        """
        earlier = [after] if isinstance(after, int | str) else list(after)
        plain = as_json(data, "The child's data")
        given = {"0": title, "1": body, "2": plain, "its executor": executor} if key is None else {}
        # Before format 0004, a child with no key was named by its number.
        numbered = f"#{len(self._children)}"
        is_older = key is None and numbered in self._journal.older_spawns
        call = self._replay.begin("spawn", numbered if is_older else "" if key is None else str(key), given.copy)

        async def work() -> JsonObject:
            own_key = f"#{call.id}" if key is None else str(key)
            spawn = partial(self._channel.spawn, body=body, executor=executor, data=plain, after=earlier)
            return {"value": await spawn(title, key=own_key)}

        self._children.append(int((await self._replay.outcome_of(call, work))["value"]))
        return self._children[-1]

    @overload
    async def join(self, children: int) -> Result: ...

    @overload
    async def join(self, children: Iterable[int] | None = None) -> list[Result]: ...

    async def join(self, children: int | Iterable[int] | None = None) -> Result | list[Result]:
        """Wait `idle` until the given children have ended, and return their results. The default is all children."""
        wanted = [children] if isinstance(children, int) else list(self._children if children is None else children)
        if unknown := set(wanted).difference(self._children):
            raise ValueError(f"join takes what spawn returned, and {unknown.pop()!r} is no child of this ticket")

        def look(_: str) -> JsonObject | Report:
            known = self._journal.child_results
            missing = set(wanted).difference(known)
            return Waiting(outcomes=len(missing)) if missing else {"value": [known[child] for child in wanted]}

        results = [Result(**item) for item in await self._wait("join", "", wanted, look)]
        return results[0] if isinstance(children, int) else results

    async def progress(self, text: str) -> None:
        """Add a line to the ticket's history."""
        await self._channel.progress(text)

    async def usage(self, tokens: int = 0, cost: float = 0) -> None:
        """Add to what the ticket has used. Call this inside a step, or each turn counts it again."""
        await self._channel.usage(tokens, cost)


async def _result_of(kind: str, returned: Any, function: Callable[..., Any]) -> JsonObject:
    value = await returned if inspect.isawaitable(returned) else returned
    return fields_for(value, function, f"The result of the {kind}")


def _joined(texts: dict[int, str]) -> JsonObject:
    """Return the outcome of a call that uses up the inputs at these positions."""
    return {"value": "\n".join(filter(None, texts.values())), "took": list(texts)}


def _duration_of(timeout: HowLong) -> timedelta | None:
    if isinstance(timeout, int | float):
        return timedelta(seconds=timeout)
    return None if timeout is None else parse_duration(timeout)


def ready_report(result: Any, summary: str = "") -> Ready:
    """Return a `Ready` report. The summary defaults to the result if that is text, or to its "summary" key."""
    plain = as_json(result, "The result")
    stated = plain.get("summary") if isinstance(plain, dict) else plain
    return Ready(summary=summary or (stated if isinstance(stated, str) else ""), result=plain)


@lru_cache(maxsize=256)
def _schema_of(model: type[BaseModel]) -> JsonObject:
    return model.model_json_schema()
