"""Takes fifty tickets to their reviews on a real uv project and a real pnpm project, in the sandbox.

The settings are those that `bide init` writes, with `slots = 50` and a shell command in the agent's place. The
scheduler has `ulimit -n 1024`. It needs uv and pnpm on the PATH. An argument `click=PATH` names a clone to use.
"""

import json
import os
import select
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import tomlkit

from orchestrator.files import size_of

TICKETS = 50
BIDE = str(Path(sys.executable).with_name("bide"))
PROJECTS = {
    "click": {
        "url": "https://github.com/pallets/click",
        "commit": "2c8cd3ac958a7eb316d67f2d316c27086c4c0369",
        # The new test passes only on the ticket's own code.
        "work": 'echo "TICKET = $BIDE_TICKET" >> src/click/__init__.py; '
        'echo "def test_own(): import click; assert click.TICKET == $BIDE_TICKET" > tests/test_own.py',
    },
    "sonner": {
        "url": "https://github.com/emilkowalski/sonner",
        "commit": "8e4662b39255120b62138312058f5d77c0139a5e",
        "work": 'echo "export const ticket: number = $BIDE_TICKET;" > src/ticket.ts',
        # Its own tests need browsers, and one of its libraries has types that do not compile.
        "check": ["pnpm", "type-check", "--skipLibCheck"],
    },
}


class CountingProxy(socketserver.ThreadingTCPServer):
    """Stands where a company's proxy would, and counts the bytes that are downloaded through it."""

    daemon_threads, request_queue_size = True, 256
    received = 0

    def finish_request(self, client: socket.socket, _: object) -> None:
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
            head += byte
        host, _, port = head.split()[1].decode().rpartition(":")
        with suppress(OSError), socket.create_connection((host, int(port))) as server:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 18):
                self.received += len(data) if source is server else 0
                (client if source is server else server).sendall(data)


def start_project(folder: Path, source: str, described: dict, env: dict[str, str]) -> None:
    subprocess.run(["git", "clone", "-q", "--no-checkout", source, folder], check=True)
    subprocess.run(["git", "checkout", "-q", "-B", "main", described["commit"]], cwd=folder, check=True)
    (agents := folder.with_name("agents")).mkdir()
    (agents / "opencode").touch(0o755)
    with_an_agent = env | {"PATH": f"{agents}{os.pathsep}{env['PATH']}"}
    subprocess.run([BIDE, "init"], cwd=folder, env=with_an_agent, check=True, stdout=subprocess.DEVNULL)
    settings = tomlkit.parse((folder / "bide.toml").read_text()).unwrap()
    executor = settings["executors"]["opencode"]
    assert executor["sandbox"], "No sandbox starts here."
    del executor["agent"]
    executor |= {"kind": "shell", "command": ["sh", "-c", described["work"]]}
    settings |= {"slots": TICKETS, "default_executor": "work", "executors": {"work": executor}}
    settings["checks"]["tests"]["command"] = described.get("check", settings["checks"]["tests"]["command"])
    (folder / "bide.toml").write_text(tomlkit.dumps(settings))
    (folder / "policy.toml").write_text('[defaults.ready]\nstrength = "hard"\n')


def to_review(folder: Path, count: int, env: dict[str, str]) -> int:
    """Submit so many tickets together and run them. Return how many in all are in review, with checks passing."""

    def bide(*words: str, given: str = "") -> str:
        command = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", BIDE, *words]
        return subprocess.run(
            command, cwd=folder, env=env, input=given, capture_output=True, text=True, check=True
        ).stdout

    bide("submit", "--from", "-", given="".join(f'{{"title": "Ticket {n}"}}\n' for n in range(count)))
    bide("run", "--until-idle")
    waits = json.loads(bide("inbox", "--json"))
    good = [it for it in waits if it["work"] and [check["passed"] for check in it["work"]["checks"]] == [True]]
    for wait in [wait for wait in waits if wait not in good][:1]:
        print(bide("show", wait["id"]), file=sys.stderr)
    return len(good)


def measure(name: str, source: str, scratch: Path, proxy: CountingProxy) -> None:
    folder, state = scratch / name, scratch / "state"
    env = os.environ | {"XDG_STATE_HOME": str(state), "HTTPS_PROXY": f"http://127.0.0.1:{proxy.server_address[1]}"}
    start_project(folder, source, PROJECTS[name], env)
    rows, in_review, disk = [], 0, 0
    for count in (1, TICKETS):
        began, proxy.received = time.perf_counter(), 0
        now_in_review = to_review(folder, count, env)
        seconds, now_on_disk = time.perf_counter() - began, size_of(state)
        each = f"{(now_on_disk - disk) / count / 1e6:,.1f} MB | {proxy.received / count / 1e6:,.2f} MB"
        rows.append(f"{now_in_review - in_review} of {count} | {seconds:.0f} s | {each}")
        in_review, disk = now_in_review, now_on_disk
    print(f"| {name}, the first | {rows[0]} |\n| {name}, {TICKETS} more | {rows[1]} |", flush=True)


def main() -> None:
    clones = dict(argument.split("=", 1) for argument in sys.argv[1:])
    print("| Tickets | In review, passing | Time for all | Disk, each | Downloaded, each |\n|" + " --- |" * 5)
    with CountingProxy(("127.0.0.1", 0), socketserver.BaseRequestHandler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        for name in clones or PROJECTS:
            with tempfile.TemporaryDirectory() as scratch:
                measure(name, clones.get(name, PROJECTS[name]["url"]), Path(scratch).resolve(), proxy)


if __name__ == "__main__":
    main()
