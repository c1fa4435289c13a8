"""A private PostgreSQL server."""

import itertools
import os
import pwd
import signal
from contextlib import contextmanager

from tests.support.processes import Process, create_temporary_directory, free_port
from tests.support.programs import require_program, run_program


class Postgres(Process):
    """`fsync=True` makes commits durable, for benchmarks. `settings` are additional server settings."""

    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to disconnect

    def __init__(self, *, fsync=False, **settings):
        self._program = require_program("postgres")
        directory = create_temporary_directory("postgres")
        owner = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(directory, nobody.pw_uid, nobody.pw_gid)
            owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        super().__init__("postgres", directory=directory, **owner)
        self.port = free_port()
        self.settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "on" if fsync else "off",
            "max_connections": 200,
            "dynamic_shared_memory_type": "mmap",  # in the data directory, so a kill leaks no segment
        } | settings
        self._numbers = itertools.count(1)
        flags = ["--auth=trust", "--username=burnwarden", "--encoding=UTF8", "--locale=C", "--no-sync"]
        run_program("initdb", *flags, directory / "data", cwd=directory, **owner)

    def build_command(self):
        settings = [f"--{key}={value}" for key, value in self.settings.items()]
        return [self._program, "-D", self.directory / "data", *settings]

    def is_ready(self):
        return run_program("pg_isready", "--dbname", self.get_url(), check=False).returncode == 0

    def get_url(self, database="postgres"):
        return f"postgresql://burnwarden@127.0.0.1:{self.port}/{database}"

    def run_sql(self, statement, url=None):
        """Return psql's output: one row per line, with `|` between columns."""
        return run_program(
            "psql", "-XAtq", "--dbname", url or self.get_url(), "--command", statement
        ).stdout.strip()

    def create_database(self, *, empty=False):
        """Return the URL of a new database. Unless `empty`, it has the tables of `template1`, if any."""
        name = f"test_{next(self._numbers)}"
        self.run_sql(f"CREATE DATABASE {name} TEMPLATE {'template0' if empty else 'template1'}")
        return self.get_url(name)

    @contextmanager
    def create_temporary_database(self, *, empty=False):
        url = self.create_database(empty=empty)
        try:
            yield url
        finally:
            self.run_sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def kill(self):
        """Simulate a crash. Backends leave the process group, so only SIGQUIT to the server ends them all."""
        if self.alive:
            self.send_signal(signal.SIGQUIT)
            self.resume()
            self._child.wait(60)
        return super().kill()
