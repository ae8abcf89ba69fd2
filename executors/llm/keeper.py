"""Runs a turn's shell commands once one of them is to stay in the background, so that all share one sandbox's network.

It reads a line of JSON for each command, and answers with one. It imports nothing of bide's.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress


def run(command: list[str], seconds: float, stays: bool, most_bytes: int) -> dict[str, object]:
    with tempfile.NamedTemporaryFile(prefix="output-", suffix=".log", delete=not stays) as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0)
        with suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
        status = process.returncode
        if not stays:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        size = os.fstat(log.fileno()).st_size
        left_out = max(size - 2 * most_bytes, 0)
        output = os.pread(log.fileno(), most_bytes, 0) + os.pread(log.fileno(), most_bytes, most_bytes + left_out)
        return {"output": output.decode(errors="replace"), "left_out": left_out, "status": status, "log": log.name}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(run(**json.loads(line))), flush=True)
