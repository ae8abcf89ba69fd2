"""Finds what has failed in CI on a commit, with whichever permissions the token has, and describes it."""

from contextlib import suppress

from orchestrator.sources.github.client import Client
from orchestrator.sources.source import Declined
from schemas.text.cutting import beginning, clean_text, ending
from schemas.values import JsonObject

_FAILURES = ("failure", "error", "timed_out", "startup_failure")
_LONGEST_OUTPUT, _LONGEST_ANNOTATIONS, _LONGEST_REPORT = 8000, 3000, 3000
_OF_ACTIONS = {"app": {"slug": "github-actions"}}


def name_of(failure: JsonObject) -> str:
    return str(failure.get("name") or failure.get("context") or "CI")


class Failures:
    def __init__(self, client: Client) -> None:
        self._client, self._may_read_checks = client, True
        self._failed_jobs: dict[tuple[int, int], list[JsonObject]] = {}
        """Those of each attempt at a workflow that has failed, which no longer change."""

    async def of(self, commit: str) -> dict[str, JsonObject]:
        """Return each by a key of its own. A server or a token may have only check runs, or only statuses."""
        failures: dict[str, JsonObject] = {}
        with suppress(Declined):
            failures |= {f"check {it['id']}": it for it in await self._failed_checks(commit)}
        with suppress(Declined):
            statuses = (await self._client.get(f"commits/{commit}/status?per_page=100"))["statuses"] or []
            failures |= {f"status {it['id']}": it for it in statuses if it.get("state", it.get("status")) in _FAILURES}
        return failures

    async def _failed_checks(self, commit: str) -> list[JsonObject]:
        """A fine-grained token cannot read check runs, but can read the jobs of Actions, which have the same ids."""
        if self._may_read_checks:
            try:
                checks = await self._client.all(f"commits/{commit}/check-runs", "check_runs")
                return [it for it in checks if it["conclusion"] in _FAILURES]
            except Declined as error:
                if "not accessible" not in str(error):
                    raise
                self._may_read_checks = False
        runs = await self._client.all("actions/runs", "workflow_runs", head_sha=commit)
        return [job for run in runs if run["conclusion"] in _FAILURES for job in await self._jobs_of(run)]

    async def _jobs_of(self, run: JsonObject) -> list[JsonObject]:
        """A workflow that could not start has no jobs, and stands for itself."""
        attempt = run["id"], run.get("run_attempt", 1)
        if attempt not in self._failed_jobs:
            jobs = await self._client.all(f"actions/runs/{run['id']}/jobs", "jobs")
            self._failed_jobs[attempt] = [it | _OF_ACTIONS for it in jobs if it["conclusion"] in _FAILURES] or [run]
        return self._failed_jobs[attempt]

    async def describe(self, failure: JsonObject) -> str:
        """The report and the annotations each have room of their own, and the end of the log gets what is left."""
        output = failure.get("output") or {}
        report = [failure.get("description"), *(output.get(part) for part in ("title", "summary", "text"))]
        has_a_log = (failure.get("app") or {}).get("slug") == "github-actions"
        annotations = beginning(clean_text(await self._annotations(failure)), _LONGEST_ANNOTATIONS)
        room = _LONGEST_REPORT if has_a_log else _LONGEST_OUTPUT - len(annotations)
        texts = [ending(clean_text("\n".join(filter(None, report))), room), annotations]
        if has_a_log:
            log = clean_text(await self._client.end_of_log(failure["id"]))
            texts.append(ending(log, _LONGEST_OUTPUT - sum(map(len, texts))))
        link = failure.get("details_url") or failure.get("target_url") or failure.get("html_url")
        return "\n".join(filter(None, [*texts, link]))

    async def _annotations(self, failure: JsonObject) -> str:
        found: list[JsonObject] = []
        if (failure.get("output") or {}).get("annotations_count"):
            with suppress(Declined):
                found = await self._client.all(f"check-runs/{failure['id']}/annotations")
        found.sort(key=lambda it: it.get("annotation_level") != "failure")
        return "\n".join(f"{it['path']}:{it['start_line']}: {it['message']}" for it in found[:50])
