"""A private PgBouncer in front of a test's PostgreSQL server."""

import os
import pwd

from tests.support.processes import Process, create_temporary_directory, free_port
from tests.support.programs import require_program, run_program


class PgBouncer(Process):
    """`settings` are further keys of the `[pgbouncer]` section."""

    def __init__(self, postgres, **settings):
        program, directory = require_program("pgbouncer"), create_temporary_directory("pgbouncer")
        owner = {}
        if os.geteuid() == 0:  # PgBouncer refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(directory, nobody.pw_uid, nobody.pw_gid)
            owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self.port = free_port()
        self._server_port = postgres.port
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "any",
            "pool_mode": "transaction",
            "server_round_robin": 1,  # consecutive transactions get different server sessions
        } | settings
        lines = [
            "[databases]",
            f"* = host=127.0.0.1 port={postgres.port} user=burnwarden",
            "[pgbouncer]",
            *(f"{key} = {value}" for key, value in settings.items()),
        ]
        config_file = directory / "pgbouncer.ini"
        config_file.write_text("\n".join(lines) + "\n")
        super().__init__("pgbouncer", [program, config_file], directory=directory, **owner)

    def is_ready(self):
        url = f"postgresql://burnwarden@127.0.0.1:{self.port}/postgres"
        return run_program("pg_isready", "--dbname", url, check=False).returncode == 0

    def get_url(self, direct_url):
        return direct_url.replace(f":{self._server_port}/", f":{self.port}/")
