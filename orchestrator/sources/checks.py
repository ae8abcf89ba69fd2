"""Tries each source for the doctor. Nothing is posted or taken in."""

from collections.abc import AsyncIterator

from orchestrator.service.findings import Finding
from orchestrator.service.service import Service
from orchestrator.sources.running import describe
from orchestrator.sources.source import Source


async def check_sources(service: Service) -> AsyncIterator[Finding]:
    for name, source in service.sources.configured().items():
        if isinstance(source, Source):
            try:
                async with source.connect(service, service.sources.records(name)) as connection:
                    finding = Finding(f"source {name}", "ok", await connection.check())
            except Exception as error:
                finding = Finding(f"source {name}", "problem", describe(error))
            yield finding
    for problem in await service.sources.problems():
        yield Finding("sources", "warning", f"When a scheduler last tried: {problem}")
