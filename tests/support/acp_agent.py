"""An agent that bide has no preset for. For each prompt it plays the next file of JSON lines in the folder it is given.

A line is an `update` to send, a `permission` to ask for, an `error` to end with, or a `result`. What it is sent is
added to the file `heard`.
"""

import json
import sys
import uuid
from pathlib import Path

FOLDER = Path(sys.argv[1])


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline()
    with (FOLDER / "heard").open("a") as heard:
        heard.write(line)
    return json.loads(line) if line else sys.exit()


def play(prompt):
    session, file = prompt["params"]["sessionId"], min(FOLDER.glob("*.jsonl"))
    steps = [json.loads(line) for line in file.read_text().splitlines()]
    file.unlink()
    for step in steps:
        if "update" in step:
            send(method="session/update", params={"sessionId": session, **step})
        elif "permission" in step:
            options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
            params = {"sessionId": session, "toolCall": step["permission"], "options": options}
            send(id="asking", method="session/request_permission", params=params)
            while (reply := receive()).get("id") != "asking":
                pass
            if reply["result"]["outcome"]["outcome"] == "cancelled":
                return send(id=prompt["id"], result={"stopReason": "cancelled"})
        else:
            return send(id=prompt["id"], **step)
    return send(id=prompt["id"], result={"stopReason": "end_turn"})


while True:
    request = receive()
    match request.get("method"):
        case "initialize":
            send(id=request["id"], result={"protocolVersion": 1, "agentCapabilities": {"loadSession": True}})
        case "session/new":
            send(id=request["id"], result={"sessionId": uuid.uuid4().hex})
        case "session/prompt":
            play(request)
        case str() if "id" in request:
            send(id=request["id"], result={})
