"""Gitea and `emulate`, which `make services` installs, each on a port of this machine."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from support.agents import require
from support.project import until

SERVICES = Path(os.environ.get("BIDE_TEST_SERVICES") or Path(__file__).parents[2] / ".services")
MODULES = SERVICES / "npm/node_modules"
PEOPLE = ("owner", "writer", "outsider", "robot")
"""Each one's token is their name, unless `tokens` says otherwise. The robot is bide."""


class _Server:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="bide-service-"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def _start(self, command, **options):
        with (self.folder / "output").open("w") as output:
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output, **options)
        until(self._is_up)

    def _is_up(self):
        assert self._process.poll() is None, (self.folder / "output").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.folder)


class Emulate(_Server):
    def __init__(self, service):
        require((MODULES / "emulate").exists(), "emulate", "make services")
        super().__init__()
        seed = {
            "tokens": {name: {"login": name, "scopes": ["repo", "user"]} for name in PEOPLE},
            "github": {"users": [{"login": name} for name in PEOPLE]},
            "slack": {"users": [{"name": name} for name in PEOPLE]},
        }
        (self.folder / "seed.json").write_text(json.dumps(seed))
        options = ["--service", service, "--port", str(self.port), "--seed", "seed.json"]
        self._start([SERVICES / "bin/node", MODULES / "emulate/dist/index.js", "start", *options])


_GITEA = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
"""


class Gitea(_Server):
    def __init__(self):
        require((SERVICES / "bin/gitea").exists(), "Gitea", "make services")
        super().__init__()
        # It refuses to run as root, and an ordinary user may not be able to reach the project's folder.
        user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        (self.folder / "app.ini").write_text(_GITEA.format(port=self.port))
        program = shutil.copy(SERVICES / "bin/gitea", self.folder) if user else SERVICES / "bin/gitea"
        for path in [self.folder, *self.folder.iterdir()] if user else []:
            os.chown(path, user["user"], user["group"])
        options = {"env": {"HOME": str(self.folder), "PATH": os.defpath}, **user}
        gitea = [program, "--work-path", self.folder, "--config", self.folder / "app.ini"]
        self._start([*gitea, "web"], **options)
        self.tokens = {}
        for name in PEOPLE:
            who = ["--username", name, "--email", f"{name}@example.invalid", "--password", "a long password"]
            command = [*gitea, "admin", "user", "create", *who, "--must-change-password=false", "--access-token"]
            said = subprocess.run(command, cwd=self.folder, check=True, capture_output=True, text=True, **options)
            self.tokens[name] = said.stdout.split()[-1]
