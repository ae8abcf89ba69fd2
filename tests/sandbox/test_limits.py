"""A ticket that takes too much of the machine gets the card, and the others go on."""

import json
import socket
import threading

import pytest

from support.project import only

OTHERS_WAIT = '[ "$BIDE_TICKET" = 1 ] || { sleep 2; echo x > work; exit; }\n'


@pytest.mark.parametrize(
    ("sandbox", "line", "said"),
    [
        ("{ processes = 20 }", "for n in $(seq 40); do sleep 600 & done; wait", "Raise sandbox.processes"),
        ('{ memory = "100 mb" }', "python3 -c 'import time; a = b\"x\" * 300_000_000; time.sleep(600)'", "100.0 MB"),
    ],
)
def test_processes_and_memory(box, project, either_user, sandbox, line, said):
    for _ in range(2):
        box.submit(OTHERS_WAIT + line, sandbox=sandbox)
    card = only(project.settle())
    assert card["kind"] == "blocked" and said in card["prompt"]
    assert project.json("show", 2)["phase"] == "ended/succeeded"


@pytest.mark.parametrize("setting", ["memory = 8", 'memory = "lots"', "processes = 0"])
def test_a_limit_that_makes_no_sense_is_refused(box, project, setting):
    box.configure("true", sandbox=f"{{ {setting} }}")
    assert f"sandbox.{setting.split()[0]}" in project.refusal("ls")["message"]


@pytest.mark.parametrize(
    "line",
    [
        "head -c 200000000 /dev/zero > big; sleep 600",
        "head -c 200000000 /dev/zero > /tmp/big",
        "while :; do head -c 1000000 /dev/zero >> ~/big; sleep 0.03; done",
    ],
)
def test_the_ticket_that_fills_the_disk_is_stopped(box, project, line):
    for _ in range(3):
        box.submit(f"{OTHERS_WAIT}sleep 1; {line}")
    project.work.mkdir(parents=True)
    project.wrapper = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size=60m t {project.work} && exec "$@"', "sh"]
    assert "It was filling the disk" in only(project.settle())["prompt"]
    assert [ticket["id"] for ticket in project.json("ls", "--phase", "ended/succeeded")] == [2, 3]


def test_a_template_that_fills_the_disk_is_charged_to_its_ticket(box, project):
    box.submit("true", 'prepare = ["sh", "-c", "head -c 200000000 /dev/zero > big; sleep 600"]')
    project.work.mkdir(parents=True)
    project.wrapper = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size=60m t {project.work} && exec "$@"', "sh"]
    assert "It was filling the disk" in only(project.settle())["prompt"]


def test_more_connections_than_the_scheduler_has_descriptors_only_wait(box, project):
    def answer(server):
        for _ in range(4 * 60):
            with server.accept()[0] as connection:
                connection.sendall(b"ok")

    with socket.create_server(("127.0.0.1", 0), backlog=500) as server:
        threading.Thread(target=answer, args=[server], daemon=True).start()
        port = server.getsockname()[1]
        program = (
            f"import socket, time; all = [socket.create_connection(('127.0.0.1', {port})) for _ in range(60)]\n"
            "time.sleep(2)\nfor each in all: assert each.recv(2) == b'ok'; each.close()"
        )
        (box.scratch / "client.py").write_text(program)
        sandbox = f'{{ network = ["localhost:{port}"], read = [{json.dumps(str(box.scratch / "client.py"))}] }}'
        for _ in range(4):
            box.submit(f"python3 {box.scratch}/client.py", sandbox=sandbox)
        project.wrapper = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"]
        assert project.json("run", "--until-idle")["phases"] == {"ended/succeeded": 4}
