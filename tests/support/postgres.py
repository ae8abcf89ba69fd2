"""A throw-away PostgreSQL server."""

import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile

from support.agents import require

_SETTINGS = "-c listen_addresses=127.0.0.1 -c unix_socket_directories="


class Postgres:
    def __init__(self, durable=False, tls=False):
        self._settings = f"{_SETTINGS} -c fsync={'on' if durable else 'off'}"
        found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
        require(found, "PostgreSQL", "apt-get install postgresql")
        self._programs, self._numbers = os.path.dirname(os.path.realpath(found)), itertools.count()
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._folder = tempfile.mkdtemp(prefix="bide-postgres-")
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = str(probe.getsockname()[1])
        self._run("initdb", "--no-sync", "-A", "trust", "-U", "bide", "-E", "UTF8", "--no-locale", "data")
        self.certificate = f"{self._folder}/data/server.crt"
        if tls:
            make = "req -x509 -nodes -subj /CN=localhost -keyout data/server.key -out data/server.crt"
            subprocess.run(
                ["openssl", *make.split()], cwd=self._folder, user=self._user, check=True, capture_output=True
            )
            self._settings += " -c ssl=on"
        self.start()

    def _run(self, program, *arguments):
        command = [f"{self._programs}/{program}", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-p {self._port} {self._settings}")

    def crash(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def new_database(self):
        name = f"test{next(self._numbers)}"
        self._run("createdb", "-h", "127.0.0.1", "-p", self._port, "-U", "bide", name)
        return f"postgresql://bide:hunter2@127.0.0.1:{self._port}/{name}"

    def dump(self, url):
        return subprocess.run([f"{self._programs}/pg_dump", url], check=True, capture_output=True).stdout

    def close(self):
        self.crash()
        shutil.rmtree(self._folder)
