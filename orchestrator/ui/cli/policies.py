"""What the policy commands print."""

import json
from collections.abc import Iterator
from pathlib import Path

import typer
from rich.progress import Progress
from rich.text import Text

from evaluator.evaluate import Judgement
from evaluator.learning.replay import Replay
from evaluator.rules import EVIDENCE, Sample
from orchestrator.service.replies import Receipt
from orchestrator.ui.cli.session import Session
from orchestrator.ui.display.terminal import one_line, plain
from schemas.actors import Sender
from schemas.errors import BideError
from schemas.signals import Signal, Verdict
from schemas.sizes import STATE, check_size, parse_json
from schemas.text.durations import roughly
from schemas.values import JsonObject, parse

_STYLES = {"none": "green", "notify": "green", "soft": "yellow", "hard": "yellow", "refuse": "red", "stop": "red"}


def _verdict(verdict: Verdict) -> Text:
    terms = f" for {roughly(verdict.timeout)}, then {verdict.on_timeout}" if verdict.timeout else ""
    return Text.assemble((verdict.word, f"bold {_STYLES[verdict.word]}"), terms, plain(f" ({verdict.rule})"))


async def check(cli: Session, file: Path | None) -> None:
    policy, results = await cli.service.policy.check(file)
    examples, lines = [], []
    for number, (example, verdict) in enumerate(results, 1):
        passed = verdict.word == example.expect
        about = example.name or example.command or example.host or " ".join([example.tool or example.on, *example.path])
        examples.append(
            {"example": number, "about": about, "expect": example.expect, "passed": passed, "verdict": verdict}
        )
        if not passed:
            lines.append(
                Text.assemble(
                    plain(f"Example {number} ({about}) expects {example.expect}, and gets "), _verdict(verdict)
                )
            )
    rules = len(policy.rules)
    total = f"{rules} {'rule' if rules == 1 else 'rules'}; {len(results) - len(lines)} of {len(results)} examples pass."
    suspended = await cli.service.policy.suspended()
    cli.say(*(plain(f"The rule {name} is suspended, because {why}.", "yellow") for name, why in suspended.items()))
    cli.show(
        {"ok": not lines, "version": policy.version, "rules": rules, "examples": examples, "suspended": suspended},
        *lines,
        plain(f"Policy {policy.version}: {total}", "red" if lines else "green"),
    )
    if lines:
        raise typer.Exit(1)


def spelled(written: str, flags: JsonObject, arguments: list[str]) -> Signal:
    """Put a signal together from the options of `bide policy eval`."""
    fields = parse_json(written, "--signal")
    check_size(fields, "--signal", STATE)
    if not isinstance(fields, dict):
        raise BideError("invalid_input", '--signal must be an object, such as {"on": "ready"}.')
    fields |= {name: value for name, value in flags.items() if value is not None}
    if arguments:
        fields["args"] = dict(map(_argument, arguments))
    if fields.keys() & {"tool", "command", "host"}:
        fields.setdefault("on", "action")
    if not fields:
        raise typer.BadParameter('Spell a signal, such as --command "git push" or --on ready.')
    return parse(Sample, fields, "The signal").signal()


def evidence(written: str) -> tuple[str, bool]:
    """Read the value of a `--fact`."""
    name, _, value = written.partition("=")
    if name not in (names := ("as_approved", *EVIDENCE)) or value not in ("true", "false"):
        raise typer.BadParameter(f"--fact {written} must be NAME=true or NAME=false. The names are {', '.join(names)}.")
    return name, value == "true"


def _argument(written: str) -> tuple[str, object]:
    name, equals, text = written.partition("=")
    if not equals:
        raise typer.BadParameter(f"--arg {written} has no value. Write it as NAME=VALUE.")
    try:
        return name, json.loads(text)
    except ValueError:
        return name, text


async def evaluate(cli: Session, signal: Signal, file: Path | None) -> None:
    judgement = await cli.service.policy.explain(signal, file)
    parts = [
        {"part": finding.part.describe(), "as_written": not finding.part.hidden, "matched": finding.matched}
        for finding in judgement.findings
        if finding.matched
    ]
    explained = judgement.verdict.model_dump(mode="json") | {"parts": parts, "guards": judgement.guards}
    cli.show(explained, *_explanation(judgement))


def _explanation(judgement: Judgement) -> Iterator[Text]:
    yield Text.assemble(_verdict(judgement.verdict), plain(f" {judgement.verdict.reason}".rstrip()))
    for finding in judgement.findings:
        if finding.matched:
            seen_as = "seen as " if finding.part.hidden else ""
            yield Text.assemble("  ", (seen_as, "dim"), one_line(finding.part.describe()))
            yield from (Text.assemble("    ", _verdict(verdict)) for verdict in finding.matched)
    for guard in judgement.guards:
        yield Text.assemble("  at least ", _verdict(guard), " ", plain(guard.reason))


async def replay(cli: Session, file: Path) -> None:
    with Progress(console=cli.err, transient=True, disable=not cli.err.is_terminal) as bar:
        task = bar.add_task("Replaying")
        result = await cli.service.policy.replay(
            file, lambda done, total: bar.update(task, completed=done, total=total)
        )
    cli.show(result, *_replayed(result))


def _replayed(result: Replay) -> Iterator[Text | str]:
    if result.rejected_would_pass:
        yield Text("A person rejected these, or approved them only with edits, and they would now pass:", "bold red")
        for item in result.rejected_would_pass:
            yield Text.assemble(f"  {item.attention} ", one_line(f"{item.text} (by {item.by}; rule {item.rule})"))
    else:
        yield Text("Nothing that a person rejected would now pass.", "green")
    yield (
        f"{result.changed:,} of {result.signals:,} verdicts differ. "
        f"Interruptions: {result.interruptions_saved:,} saved, {result.interruptions_added:,} added."
    )
    for difference in sorted(result.differences, key=lambda difference: -difference.count):
        yield f"{difference.count:>7,}  {difference.on}: {difference.before} → {difference.after} ({difference.rule})"
        yield from (Text.assemble(" " * 11, one_line(example, "dim")) for example in difference.examples)


async def suggest(cli: Session, at_least: int) -> None:
    found = await cli.service.policy.suggest(at_least)
    listed = [{"rule": s.rule, "approvals": s.approvals, "attentions": s.attentions, "toml": s.toml()} for s in found]
    nothing = f"# Nothing has been approved {at_least} times and never rejected, beyond what the policy allows."
    cli.show(listed, "\n".join(suggestion.toml() for suggestion in found).rstrip() or nothing)


async def approve_always(cli: Session, sender: Sender, attention: str, note: str | None) -> Receipt:
    receipt, always = await cli.service.policy.approve_always(sender, attention, note)
    tell = cli.warn if cli.json else cli.say
    if always:
        tell(f"Added to policy.toml:\n\n{always.toml}" if always.toml else "The policy already lets this through.")
    if always and always.covers:
        tell(f"It would also cover {', '.join(always.covers)}, which stay open until you reply to them.")
    return receipt
