"""A private slurmrestd, and an emulation of the node update call that releases before 23.02 lack."""

import getpass
import json
import os
import pwd
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.processes import HttpServer, create_http_client, free_port
from tests.support.programs import require_program, run_program


class Slurmrestd(HttpServer):
    """`config` is the `slurm:` block."""

    ready_path = "/openapi/v3"

    def __init__(self, slurm):
        self._program = require_program("slurmrestd")
        owner = {}
        if os.geteuid() == 0:  # it refuses to run as root
            nobody = pwd.getpwnam("nobody")
            owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        relaxed = "disable_unshare_sysv,disable_unshare_files"
        env = slurm.env | {"SLURM_JWT": "daemon", "SLURMRESTD_SECURITY": relaxed}
        super().__init__("slurmrestd", directory=slurm.directory, env=env, **owner)
        release = run_program("slurmrestd", "-V", env=env).stdout.split()[-1]
        self.updates_nodes = int(release.partition(".")[0]) >= 23
        self.token_file = slurm.directory / "token"
        self.token_file.write_text(token := slurm.issue_token())
        self.http.headers.update({"X-SLURM-USER-NAME": getpass.getuser(), "X-SLURM-USER-TOKEN": token})
        self.config = {"url": self.url, "token_file": str(self.token_file), "poll_every": "200ms"}

    def build_command(self):
        plugin = "slurmctld" if self.updates_nodes else "v0.0.38"
        return [self._program, "-a", "rest_auth/jwt", "-s", f"openapi/{plugin}", self.address]


@contextmanager
def serve_node_updates(slurm):
    """Serves the real slurmrestd's v0.0.38 as v0.0.39, and performs node updates with scontrol.

    Like slurmrestd, it accepts a host list or `ALL` as a node name.
    """
    upstream = create_http_client(slurm.restd.url)

    class Handler(BaseHTTPRequestHandler):
        def forward_request(self, method, path):
            headers = {key: value for key, value in self.headers.items() if key.upper().startswith("X-SLURM")}
            response = upstream.request(method, path.replace("v0.0.39", "v0.0.38"), headers=headers)
            return response.status_code, response.content.replace(b"v0.0.38", b"v0.0.39")

        def update(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if (refused := self.forward_request("GET", "/slurm/v0.0.38/partitions"))[0] != 200:
                return refused
            if not (name := re.fullmatch(r"/slurm/v0\.0\.39/node/(.+)", self.path)):
                return 404, b"Unable find requested URL."
            (state,) = body.pop("state")
            settings = [f"{key}={value}" for key, value in body.items()]
            result = slurm.run(
                "scontrol", "update", f"NodeName={name[1]}", f"State={state}", *settings, check=False
            )
            errors = [{"error": result.stderr.strip()}] if result.returncode else []
            return 500 if errors else 200, json.dumps({"errors": errors}).encode()

        def send_reply(self):
            status, body = (
                self.update() if self.command == "POST" else self.forward_request(self.command, self.path)
            )
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_DELETE = send_reply

        def log_message(self, *_):
            pass

    with upstream, ThreadingHTTPServer(("127.0.0.1", free_port()), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
