"""Throwaway PostgreSQL servers and PgBouncer, on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg

from tests.support.processes import installed
from tests.support.servers import free_port

PASSWORD = "pg-secret-0123456789"
# Neither program runs as root.
_ACCOUNT = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}


def _program(name):
    """Debian keeps them off the PATH."""
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None) or installed(name)


class _Service:
    """It ends with `with`. Its folder is not pytest's, which its own account can't enter."""

    def __init__(self):
        self.port, self.folder, self._process = free_port(), Path(tempfile.mkdtemp()), None
        if _ACCOUNT:
            shutil.chown(self.folder, "postgres")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)

    def url(self, database="postgres", port=None):
        return f"postgresql://gateway:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def execute(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(self._command(), cwd=self.folder, **quiet, **_ACCOUNT)
        while True:
            assert self._process.poll() is None, self._process.args
            try:
                self.execute("SELECT 1")
                return self
            except psycopg.OperationalError:
                time.sleep(0.05)

    def crash(self):
        """With no checkpoint and no word to its clients."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()


class Postgres(_Service):
    def __init__(self, *settings, standby_of=None):
        super().__init__()
        self._settings = settings
        (self.folder / "password").write_text(PASSWORD)
        if standby_of is None:
            command = [_program("initdb"), "-U", "gateway", "-A", "scram-sha-256", "--pwfile", "password"]
            command += ["-E", "UTF8", "--no-locale"]
        else:
            command = [_program("pg_basebackup"), "-d", standby_of.url(), "-R", "-c", "fast"]
        subprocess.run(
            [*command, "-D", "data", "--no-sync"],
            cwd=self.folder,
            check=True,
            capture_output=True,
            **_ACCOUNT,
        )

    def new_database(self):
        self.execute(f"CREATE DATABASE {(name := 'test_' + uuid.uuid4().hex)}")
        return name

    def _command(self):
        settings = [word for setting in self._settings for word in ("-c", setting)]
        return [
            _program("postgres"),
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
            *settings,
        ]


class PgBouncer(_Service):
    """In transaction mode, with few connections, so that clients often change theirs."""

    def __init__(self, server):
        super().__init__()
        (self.folder / "users").write_text(f'"gateway" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 3\n"
        )

    def _command(self):
        return [installed("pgbouncer", "/usr/sbin/pgbouncer"), "pgbouncer.ini"]
