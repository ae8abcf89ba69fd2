"""What a confined process can see and write, in real bubblewrap."""

import os
import shlex
import socket
import sys
from contextlib import closing

import pytest

from support.processes import processes_in
from support.project import until
from support.repository import commit


def connect(address):
    return shlex.join(["python3", "-c", f"import socket; socket.socket(socket.AF_UNIX).connect({address!a})"])


def test_it_has_its_workspace_and_the_system_and_nothing_of_the_users(box, project, either_user):
    key = box.at_home(".ssh/id_rsa", "KEY")
    project.write(".env", "TOKEN=1")
    (box.scratch / "elsewhere").write_text("x")
    box.run("echo other > theirs.txt")
    others = box.at_home(".local/state/bide/other/workspaces/1/theirs.txt", "x")
    allowed = {
        "workspace": "echo x > new.txt && mkdir -p d/e && rm a.txt",
        "temporary": 'echo x > /tmp/made-inside-a-sandbox && echo x > "$TMPDIR/b" && mktemp',
        "private-home": "mkdir ~/.cache && echo x > ~/.cache/a",
        "system": "cat /etc/passwd && ls /usr/bin && id -un",
    }
    stopped = {
        "key": f"cat {key} || cat ~/.ssh/id_rsa",
        "home": f"touch {box.home}/made",
        "ignored": f"cat {project.folder}/.env",
        "checkout": f"cat {project.folder}/a.txt || touch {project.folder}/made",
        "database": f"cat {project.data}/bide.db",
        "other-ticket": "cat ../1/theirs.txt || ls ../../sandboxes/1",
        "other-project": f"cat {others}",
        "neighbour": f"cat {box.scratch}/elsewhere",
        "system-write": "touch /usr/made || touch /etc/made || touch /made",
        "shadow": "cat /etc/shadow",
        "through-a-link": f"ln -s {key} link && cat link",
        "processes": f"kill -0 {os.getpid()}",
        "remount": "mount -o remount,rw /usr",
    }
    assert box.allowed(allowed | stopped) == list(allowed)
    assert sorted(path.name for path in box.home.iterdir()) == [".local", ".ssh"]
    assert not os.path.exists("/tmp/made-inside-a-sandbox") and not (project / "made").exists()


def test_only_the_variables_that_it_was_given_reach_it(box, project):
    project.env |= {"AWS_SECRET": "1", "JAVA_HOME": "2", "MY_A": "3", "SSH_AUTH_SOCK": "4", "BIDE_TOKEN_A": "5"}
    output = box.output("env", 'env = { OWN = "6" }', sandbox='{ env = ["JAVA_HOME", "MY_*", "BIDE_TOKEN_A"] }')
    names = {line.partition("=")[0] for line in output.splitlines()}
    assert names >= {"JAVA_HOME", "MY_A", "OWN", "PATH", "BIDE_TICKET"}
    assert not names & {"AWS_SECRET", "SSH_AUTH_SOCK", "BIDE_TOKEN_A"}


def test_toolchains_under_the_home_folder_work_and_the_logins_beside_them_stay_hidden(box, project, either_user):
    box.at_home(".cargo/bin/rusty", '#!/bin/sh\ncat "$HOME/.rustup/settings.toml"', 0o755)
    box.at_home(".rustup/settings.toml", "stable")
    box.at_home(".versions/v1/bin/managed", '#!/bin/sh\ncat "$(dirname "$0")/../lib/data"', 0o755)
    box.at_home(".versions/v1/lib/data", "data")
    (box.home / ".versions/current").symlink_to("v1")
    tool = box.at_home(".local/share/pipx/venvs/tool/bin/tool", "", 0o755)
    tool.write_text('#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/x"')
    box.at_home(".local/share/pipx/venvs/tool/lib/x", "x")
    (box.home / ".local/bin").mkdir()
    (box.home / ".local/bin/tool").symlink_to(tool)
    box.at_home("bin/mine", "#!/bin/sh", 0o755)
    secrets = [".cargo/credentials.toml", ".local/share/keyrings/login", "src/private.txt"]
    folders = [f"{box.home}/{name}" for name in (".cargo/bin", ".versions/current/bin", ".local/bin", "bin", "")]
    project.env["PATH"] = ":".join([*folders, os.environ["PATH"]])
    attempts = {name: name for name in ("rusty", "managed", "tool", "mine")}
    stopped = {f"secret{number}": f"cat {box.at_home(name, 's')}" for number, name in enumerate(secrets)}
    assert box.allowed(attempts | stopped | {"write": f"touch {box.home}/.cargo/bin/x"}) == list(attempts)


def test_a_table_adds_to_what_is_allowed(box):
    box.at_home("data/in.txt", "in")
    attempts = {"read": "cat ~/data/in.txt", "write": "echo x > ~/.cache/shared/out", "stopped": "touch ~/data/no"}
    assert box.allowed(attempts, sandbox='{ read = "~/data", write = ["~/.cache/shared"] }') == ["read", "write"]
    assert (box.home / ".cache/shared/out").exists()


def test_bides_data_stays_hidden_inside_a_folder_that_is_allowed(box, project):
    attempts = {
        "around": f"ls {box.home}",
        "data": f"cat {project.data}/bide.db",
        "git": f"cat {project.folder}/.git/config",
    }
    assert box.allowed(attempts, sandbox=f'{{ write = ["{box.scratch}"] }}') == ["around"]


def test_the_hosts_sockets_are_out_of_reach_even_in_a_readable_folder(box, project):
    path, abstract = box.home / "s", f"\0bide-test-{os.getpid()}"
    with closing(socket.socket(socket.AF_UNIX)) as named, closing(socket.socket(socket.AF_UNIX)) as unnamed:
        for listener, address in ((named, str(path)), (unnamed, abstract)):
            listener.bind(address)
            listener.listen()
        attempts = {"folder": f"ls {box.home}", "named": connect(str(path)), "abstract": connect(abstract)}
        project.env["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
        assert box.allowed(attempts, sandbox='{ read = ["~"] }') == ["folder"]
        assert box.allowed(attempts, sandbox="false") == list(attempts)


def test_links_left_in_one_turn_bring_nothing_into_the_next(box, project):
    key = box.at_home(".ssh/id_rsa", "KEY")
    box.at_home("data/in.txt", "in")
    script = f"""
        if [ -e .venv ]; then cat {key} .venv/bin/tool ~/data/in.txt; exit 0; fi
        mkdir -p .venv/bin && ln -s {key} .venv/bin/tool && ln -s {key.parent} .venv/lib
        rm ~/data && ln -s {key.parent} ~/data
        exit 1
        """
    box.run(script, sandbox='{ read = ["~/data"] }')
    project.bide("resume", 1)
    output = project.settle()["result"]["output"]
    assert "KEY" not in output and output.endswith("in")


ORPHAN = "env -i setsid sh -c 'sleep 600 >/dev/null 2>&1 &'"


def test_an_orphan_with_no_session_and_no_environment_ends_with_the_turn(box, either_user):
    box.output(ORPHAN)
    assert processes_in(box.workspace) == []


def test_nothing_outlives_a_scheduler_that_is_killed(box, project):
    box.submit(f"{ORPHAN}; touch started; sleep 600")
    scheduler = project.start("run")
    until((box.workspace / "started").exists)
    assert processes_in(box.workspace)
    scheduler.kill().wait()
    until(lambda: not processes_in(box.workspace))


def test_prepare_and_the_checks_are_confined_too(box):
    key = box.at_home("key", "KEY")
    line = f'["sh", "-c", "! cat {key} && ! touch {box.home}/made"]'
    assert (
        box.run("true", f'prepare = {line}\nchecks = ["c"]\n[checks.c]\ncommand = {line}')["phase"] == "ended/succeeded"
    )
    assert "c passed" in box.log() and not (box.home / "made").exists()


def test_a_flow_reads_the_projects_code_and_not_its_ignored_files(box, project):
    commit(project, {"lib/helper.py": "NAME = 'helper'"})
    project.write(".env", "TOKEN=1")
    project.write("lib/debug.log", "TOKEN=2")
    source = f"""
        from pathlib import Path
        from lib.helper import NAME

        def readable(name):
            try:
                return bool(Path("{project.folder}", name).read_bytes())
            except OSError:
                return False

        async def run(job):
            names = ["a.txt", ".env", "lib/debug.log", ".git/bide/bide.db", ".git/config"]
            return [NAME, await job.ask("Who?"), *filter(readable, names)]
        """
    project.flow(source, "sandbox = true")
    project.bide("submit", "job")
    project.bide("answer", project.settle()["attentions"][0]["id"], "me")
    assert project.settle()["result"] == ["helper", "me", "a.txt"]


def test_a_stdio_program_speaks_the_protocol_from_inside(box, project):
    secret = box.at_home("secret", "hunter2")
    project.write(
        "bot.py",
        f"""
        import json, os

        input()
        print(json.dumps({{"type": "action", "tool": "shell", "args": {{"command": "make"}}}}), flush=True)
        seen = [json.loads(input())["outcome"], os.path.exists("{secret}")]
        print(json.dumps({{"type": "ready", "result": seen}}))
        """,
    )
    project.write("bide.toml", 'executors.bot = { kind = "stdio", command = ["python3", "bot.py"], sandbox = true }')
    project.bide("submit", "job")
    assert project.settle()["result"] == ["proceed", False]


def test_the_log_and_the_failure_say_what_was_stopped_and_which_key_allows_it(box):
    key = box.at_home("notes/key", "KEY")
    ticket = box.run(f"cat {key}; cat {box.project.data}/bide.db; cat /no/such/file; touch /usr/made")
    for text in (ticket["attentions"][0]["prompt"], box.log()):
        assert f'sandbox.read = ["{key}"] under [executors.job]' in text
        assert 'stopped a write to /usr/made. A person can allow it with sandbox.write = ["/usr"]' in text
        assert "bide.db. It belongs to bide or to git" in text and "hides /no/such" not in text


@pytest.mark.parametrize(
    ("bwrap", "remedy"),
    [(None, "apt-get install bubblewrap"), ("echo 'bwrap: setting up uid map: Permission denied'; exit 1", "Ubuntu")],
)
def test_a_sandbox_that_cannot_start_fails_the_ticket_and_runs_nothing(box, project, bwrap, remedy):
    (folder := box.scratch / "bin").mkdir()
    for name in ("git", "sh", "touch"):
        (folder / name).symlink_to(f"/usr/bin/{name}")
    if bwrap:
        (folder / "bwrap").write_text(f"#!/bin/sh\n{bwrap}")
        (folder / "bwrap").chmod(0o755)
    project.env["PATH"] = str(folder)
    ticket = box.run(f"touch {box.scratch}/ran ran")
    assert ticket["phase"] == "person/failed" and remedy in ticket["attentions"][0]["prompt"]
    assert remedy in project.bide("doctor", status=1).out and not list(box.scratch.rglob("ran"))
    del project.env["PATH"]
    project.bide("resume", 1)
    project.settle()
    assert list(box.scratch.rglob("ran")) == [box.workspace / "ran"]


def test_prune_removes_the_sandboxs_folders_too(box, project, either_user):
    box.output("mkdir -p ~/go/pkg && touch ~/go/pkg/a && chmod -R a-w ~/go")
    assert project.json("prune")[0]["removed"] and not (project.work / "sandboxes/1").exists()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('sandbox = "yes"', "give true, false, or a table"),
        ("sandbox = { netwrk = [] }", "Did you mean 'network'"),
        ('sandbox = { network = ["https://example.com/simple"] }', 'such as "example.com"'),
        ('sandbox = { env = ["A=1"] }', "not a variable's name"),
        ('sandbox = { read = ["$HOME/x"] }', "not a plain path"),
        ('sandbox = true\nworkspace = "project"', 'Set workspace = "worktree"'),
    ],
)
def test_a_wrong_setting_is_named(project, table, message):
    project.write("bide.toml", f'[executors.job]\nkind = "shell"\ncommand = ["true"]\n{table}')
    assert message in project.refusal("submit", "job")["message"]


def test_a_version_managers_shim_runs_the_version_that_the_user_chose(box, project):
    shim = box.at_home(
        ".local/share/mise/shims/tool", '#!/bin/sh\ncat "$MISE_DATA_DIR/installs/v" ~/.config/mise/config.toml', 0o755
    )
    box.at_home(".local/share/mise/installs/v", "installed\n")
    box.at_home(".config/mise/config.toml", "chosen\n")
    project.env |= {"PATH": f"{shim.parent}:{os.environ['PATH']}", "MISE_DATA_DIR": str(shim.parents[1])}
    assert box.output("tool").split() == ["installed", "chosen"]
