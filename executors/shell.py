"""The `shell` kind runs one command. It reports `ready` if the exit status is 0, and `failed` otherwise."""

import json
import shlex
from pathlib import Path

from executors.protocol import Argv, Executor, Locate, Turn
from schemas.actions import Action
from schemas.reports import Blocked, Failed, Ready, Report
from schemas.signals import Abilities

_LARGEST_VARIABLE = 120_000
"""The most bytes that BIDE_DATA may hold. Linux refuses to start a program with a variable over 128 KiB."""


class Shell(Executor):
    abilities = Abilities(reads_inputs=False, runs_a_fixed_command=True)

    command: Argv

    def check_setup(self, project: Path, locate: Locate) -> str:
        return locate(self.command)[0]

    async def run(self, turn: Turn) -> Report | None:
        # This comes before the gate, so that a missing program does not use up an approval.
        argv = turn.locate(self.command)
        data = json.dumps(turn.ticket.data, ensure_ascii=False)
        if len(data.encode()) > _LARGEST_VARIABLE:
            return Failed(
                error=f"The ticket's data is over {_LARGEST_VARIABLE:,} bytes, too large for BIDE_DATA. "
                "Pass a file's path instead, or use a stdio executor."
            )
        configured = shlex.join(self.command)
        gate = await turn.gate(Action(tool="shell", args={"command": configured}))
        if gate.outcome == "suspend":
            return None
        if gate.outcome == "refuse":
            return Blocked(reason=f"The command was refused: {gate.reason}")
        if gate.args["command"] != configured:
            argv = ["sh", "-c", gate.args["command"]]
        attachments = "\n".join(turn.ticket.attachments)
        facts = {"BIDE_TITLE": turn.ticket.title, "BIDE_DATA": data, "BIDE_ATTACHMENTS": attachments}
        process = await turn.start_process(argv, env=facts)
        status = await process.wait()
        output = process.tail()
        if status != 0:
            return Failed(error=f"`{gate.args['command']}` exited with status {status}.\n{output}".strip())
        return Ready(summary=output.rpartition("\n")[2], result={"exit_code": 0, "output": output})
