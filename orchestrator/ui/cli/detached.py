"""`bide run --detach`: starts a scheduler that outlives this terminal, and waits until it is running."""

import subprocess
import sys

import anyio

from orchestrator.ui.cli.session import Session
from schemas.errors import BideError


async def start_detached(cli: Session, slots: int | None, until_idle: bool) -> None:
    folder, admin = cli.service.folder, cli.service.admin
    if running := await admin.schedulers(only_here=True):
        pid = running[0].pid
        cli.show({"pid": pid, "started": False}, f"A scheduler is already running (process {pid}).")
        return
    await admin.check_can_schedule()
    command = [sys.executable, "-P", "-m", "orchestrator.ui.cli.main", "run", "--project", str(folder)]
    if slots:
        command += ["--slots", str(slots)]
    if until_idle:
        command.append("--until-idle")
    log = admin.data_folder / "scheduler.log"
    with log.open("w") as file:
        child = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
    while child.poll() is None and child.pid not in [scheduler.pid for scheduler in await admin.schedulers()]:
        await anyio.sleep(0.05)
    if child.returncode:
        raise BideError("invalid_config", f"The scheduler did not start. {log.read_text()[-2000:].strip()}")
    cli.show(
        {"pid": child.pid, "started": True},
        f"The scheduler is running (process {child.pid}), and logs to {log}",
        "End it with: bide shutdown",
    )
