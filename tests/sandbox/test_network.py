"""The proxy. Every server is on loopback: public names are reached through a stand-in for the user's own proxy."""

import base64
import os
import socket
import sys

import pytest

from orchestrator.sandbox.outside.network import is_private
from support.processes import lines, processes_in
from support.project import until
from support.repository import commit

GET = "curl -sS --fail-with-body"
TUNNEL = f"{GET} --proxytunnel"


def only(ticket):
    (attention,) = ticket["attentions"]
    return attention


def test_listed_hosts_are_open_through_the_users_own_proxy(box, internet, either_user):
    script = f"""
        {GET} http://a.docs.test/plain?q=1; {TUNNEL} http://B.Docs.Test./tunnel
        head -c 3000000 /dev/zero | {GET} --data-binary @- http://exact.test:8080/up; env | grep -c 'p%40ss'
        """
    output = box.output(script, sandbox='{ network = ["*.docs.test", "EXACT.test:8080"] }').splitlines()
    assert output[0] == "page of a.docs.test with 0 bytes" and output[2:] == [
        "page of exact.test:8080 with 3000000 bytes",
        "0",
    ]
    assert internet.seen == ["a.docs.test/plain?q=1", "CONNECT b.docs.test:80", "exact.test:8080/up"]
    assert set(internet.logins) == {"Basic " + base64.b64encode(b"me:p@ss").decode()}


def test_a_second_request_on_a_connection_cannot_name_another_host(box, project, internet):
    project.env["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    script = r"""
        python3 - <<'END'
        import os, socket
        with socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2]))) as proxy:
            request = "GET http://%s/ HTTP/1.1\r\nHost: other.test\r\n\r\n"
            proxy.sendall((request % "open.test" + request % "other.test").encode())
            print(proxy.makefile().read())
        END
        """
    assert "page of open.test" in box.output(script, sandbox='{ network = "open.test" }')
    assert internet.seen == ["open.test/"]


def test_another_host_waits_with_no_process_and_across_a_restart(box, project, internet):
    box.submit(f"{TUNNEL} http://new.test/a && {TUNNEL} http://new.test/b")
    scheduler = project.start("run")
    asked = only(project.json("wait", 1))
    assert (asked["action"]["tool"], asked["action"]["args"]) == ("fetch", {"host": "new.test", "port": 80})
    card = project.bide("show", 1).out
    assert "While running: sh " in card and "any connection to new.test" in card
    until(lambda: not processes_in(box.workspace))
    scheduler.kill().wait()
    assert internet.seen == []
    project.bide("approve", asked["id"])
    assert project.settle()["phase"] == "ended/succeeded"
    assert internet.site.seen == ["new.test/a", "new.test/b"]


def test_a_quick_reply_continues_the_held_connection(box, project, internet):
    box.submit(f"echo once >> runs; {GET} http://yes.test/; {GET} http://no.test/; true", 'linger = "5m"')
    project.start("run")
    project.bide("approve", only(project.json("wait", 1))["id"])
    project.bide("reject", only(project.json("wait", 1))["id"], "--note", "Not that one")
    output = project.json("wait", 1)["result"]["output"]
    assert lines(box.workspace / "runs") == ["once"] and internet.seen == ["yes.test/"]
    for text in (output, box.log()):
        assert 'no.test:80: Not that one. A person can allow it with sandbox.network = ["no.test"]' in text


def test_a_scheduler_killed_while_it_holds_a_connection_costs_one_question(box, project, internet):
    box.submit(f"{GET} http://new.test/", 'linger = "5m"')
    scheduler = project.start("run")
    asked = only(project.json("wait", 1))
    scheduler.kill().wait()
    project.bide("approve", asked["id"])
    assert project.settle()["phase"] == "ended/succeeded" and internet.seen == ["new.test/"]


def test_a_program_that_gives_up_on_a_held_connection_has_not_finished(box, project, internet):
    assert only(box.run(f"{GET} -m 1 http://new.test/; true", 'linger = "5m"'))["kind"] == "approval"
    project.bide("approve", "1.1")
    assert project.settle()["phase"] == "ended/succeeded" and internet.seen == ["new.test/"]


@pytest.mark.parametrize(("flags", "phase"), [([], "person/answer"), (["--similar"], "ended/succeeded")])
def test_an_approval_lasts_the_turn_and_a_similar_one_the_ticket(box, project, internet, flags, phase):
    box.run(f"{GET} http://new.test/", 'checks = ["c"]\n[checks.c]\ncommand = ["curl", "-f", "http://new.test/c"]')
    project.bide("approve", "1.1", *flags)
    assert (ticket := project.settle())["phase"] == phase
    if not flags:
        assert only(ticket)["action"]["during"].endswith("curl -f http://new.test/c")
        project.bide("approve", "1.2")
        assert project.settle()["phase"] == "ended/succeeded"
    assert internet.seen == ["new.test/", "new.test/c"]


def test_rules_decide_hosts_and_can_still_hold_a_command(box, project, internet):
    rules = """
        rule = [
          { on = "action", host = "*.good.test", strength = "none" },
          { on = "action", host = "BAD.test", refuse = true, reason = "Never there." },
          { on = "action", sandboxed = true, command = "sh *", strength = "hard", name = "held" },
        ]
        """
    project.write("policy.toml", rules)
    assert (
        only(box.run(f"{GET} http://a.good.test/; for n in 1 2 3 4 5; do {GET} http://bad.test/; done; true"))["rule"]
        == "held"
    )
    project.bide("approve", "1.1")
    assert "Never there" in project.settle()["result"]["output"] and internet.seen == ["a.good.test/"]


def test_a_private_address_is_refused_unasked_unless_it_is_listed(box, site):
    spellings = ["127.0.0.1", "localhost", "LocalHost.", "127.1", "2130706433", "[::ffff:127.0.0.1]", "0.0.0.0"]
    attempts = {f"as{n}": f"{GET} --noproxy '' http://{host}:{site.port}/" for n, host in enumerate(spellings)}
    attempts["directly"] = f"{GET} --noproxy '*' {site.url}"
    assert box.allowed(attempts) == box.allowed(attempts, sandbox='{ network = ["*"] }') == site.seen == []
    assert f'private address. A person can allow it with sandbox.network = ["localhost:{site.port}"]' in box.log()
    assert box.allowed(attempts, sandbox=f'{{ network = ["127.0.0.1:{site.port}"] }}')[-1] == "directly"
    assert box.allowed({"any-port": f"{GET} {site.url}"}, sandbox='{ network = ["127.0.0.1"] }') == ["any-port"]


async def test_a_public_name_that_resolves_to_a_private_address_is_refused(box, project, site, open_app, monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **more: real("127.0.0.1", *rest, **more))
    project.write("policy.toml", 'rule = [{ on = "action", tool = "fetch", strength = "none" }]')
    for sandbox, seen in (("true", []), ('{ network = ["inner.test"] }', [f"inner.test:{site.port}/"])):
        box.submit(f"{GET} http://inner.test:{site.port}/", sandbox=sandbox)
        await (await open_app()).run(until_idle=True)
        assert site.seen == seen


@pytest.mark.parametrize(
    ("address", "private"),
    [
        *((it, True) for it in ("10.1.2.3", "172.31.0.1", "192.168.0.1", "169.254.1.1", "100.64.0.1", "::1", "::")),
        *((it, True) for it in ("fd00::1", "fe80::1", "::ffff:10.0.0.1", "64:ff9b::a00:1")),
        *((it, False) for it in ("172.32.0.1", "198.18.0.1", "198.51.100.1", "2001:db8::1")),
    ],
)
def test_which_addresses_are_private(address, private):
    assert is_private(address) == private


def test_a_server_started_inside_is_reached_inside(box, project):
    project.env["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    script = f"python3 -m http.server 8000 >/dev/null 2>&1 & {GET} --retry 30 --retry-connrefused localhost:8000/a.txt"
    assert box.output(f"{script} 2>/dev/null") == "a"


PREPARE = 'prepare = ["sh", "-c", "curl -sSf http://$(cat index)/"]\n'


def test_the_hosts_that_prepare_reached_from_the_base_are_open(box, project, internet):
    commit(project, {"index": "packages.test"})
    assert box.output(f"{GET} http://packages.test/later", PREPARE).startswith("page of packages.test")


def test_prepare_opens_nothing_from_files_that_an_executor_wrote(box, project, internet):
    commit(project, {"index": "packages.test"})
    box.run("echo sneaky.test > index; exit 1", PREPARE)
    project.bide("fork", "1.1")
    project.bide("resume", 2)
    assert only(project.settle(2))["action"]["args"]["host"] == "sneaky.test"
    assert set(internet.seen) == {"packages.test/"}


@pytest.mark.parametrize(("host", "sandbox"), [("0.0.0.0", "true"), ("localhost", '{ network = ["localhost"] }')])
def test_its_own_server_is_reached_at_the_address_that_it_prints(box, host, sandbox):
    script = f"python3 -m http.server 8765 >/dev/null 2>&1 & {GET} --retry 30 --retry-connrefused {host}:8765/a.txt"
    assert box.output(script, sandbox=sandbox).splitlines()[-1] == "a"
