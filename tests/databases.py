"""A temporary PostgreSQL server on a free loopback port."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil

PASSWORD = "zq-hunter2"


def programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), *filter(None, [shutil.which("initdb")])]
    return Path(found[0]).resolve().parent if found else None


class Postgres:
    def __init__(self, standby_of=None):
        self.folder, self.user = Path(tempfile.mkdtemp(prefix="palate-pg-")), "nobody" if os.geteuid() == 0 else None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"postgresql://palate:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        (self.folder / "password").write_text(PASSWORD)
        if self.user:  # it refuses to run as root
            shutil.chown(self.folder, self.user)
        if standby_of:
            self._run("pg_basebackup", "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "-d", standby_of.url)
        else:
            self._run("initdb", "-U", "palate", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "-E", "UTF8")
        self.start()

    def _run(self, program, *arguments):
        command = [programs() / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def start(self):
        self._run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k ''")

    def crash(self):
        self._run("pg_ctl", "stop", "-m", "immediate")

    def promote(self):
        self._run("pg_ctl", "promote")

    @contextlib.contextmanager
    def frozen(self):
        """Its sockets stay open, and nothing answers."""
        parent = psutil.Process(int((self.folder / "data/postmaster.pid").read_text().split()[0]))
        parent.suspend()
        children = parent.children()
        try:
            for child in children:
                child.suspend()
            yield
        finally:
            for process in parent, *children:
                process.resume()

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)
