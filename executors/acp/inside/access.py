"""Carries out an agent's plan for as long as its process runs."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from executors.acp.inside import claude, codex, gemini, opencode
from executors.acp.inside.gateway import Gateway
from executors.acp.inside.plan import Plan
from executors.sandbox import Needs

_PLANNERS: dict[str, Callable[[Plan], None]] = {
    "claude": claude.plan_for_claude,
    "codex": codex.plan_for_codex,
    "gemini": gemini.plan_for_gemini,
    "opencode": opencode.plan_for_opencode,
}


@dataclass(frozen=True)
class Circumstances:
    """All that a plan depends on. `Plan` says what each field is."""

    agent: str | None
    env: dict[str, str]
    source: Path
    workspace: Path
    listed: Sequence[str]
    can_nest: bool
    program: Sequence[str] = ()


@dataclass(frozen=True)
class Access:
    plan: Plan
    gateway: Gateway
    needs: Needs


@contextmanager
def planned(given: Circumstances, gateway: str = "") -> Iterator[Plan]:
    with tempfile.TemporaryDirectory(prefix="bide-") as private:
        folder = Path(os.path.realpath(private))
        plan = Plan(
            given.env, given.source, given.workspace, folder, given.listed, given.program, gateway, given.can_nest
        )
        plan.pass_on("NO_BROWSER")
        if given.agent:
            _PLANNERS[given.agent](plan)
        yield plan


@asynccontextmanager
async def access_for(given: Circumstances) -> AsyncIterator[Access]:
    gateway = Gateway(given.env)
    async with gateway.listening():
        with planned(given, gateway.url) as plan:
            gateway.routes, following = plan.routes, None
            if plan.login:
                await plan.login.update()
                following = asyncio.create_task(plan.login.keep_up_to_date())
            if plan.routes:
                plan.reach(gateway.url)
            needs = Needs(
                programs=tuple(plan.programs),
                read=(plan.private, *plan.read),
                destinations=tuple(plan.destinations),
                settings=plan.settings,
                files=plan.files,
                links=plan.links,
                home_variables=plan.home_variables,
            )
            try:
                yield Access(plan, gateway, needs)
            finally:
                if following:
                    following.cancel()


def variables_with_keys(agent: str, env: dict[str, str], listed: Sequence[str]) -> set[str]:
    """Return the names of the variables that may have the agent's key, but for those that the user lets in."""
    with planned(Circumstances(agent, env, Path(os.devnull), Path(os.devnull), listed, can_nest=False)) as plan:
        return {name for name in plan.key_variables if not plan.is_listed(name)}
