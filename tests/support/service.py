"""Runs `burnwarden serve` as a child process."""

import json
import os

from tests.support.alertmanager import build_routing_config
from tests.support.forkserver import BURNWARDEN, can_fork
from tests.support.migrated import copy_migrated_sqlite
from tests.support.processes import HttpServer, create_http_client
from tests.support.programs import run_program
from tests.support.webhooks import build_webhook

TOKENS = {
    role: f"{role}-token-for-the-tests-0123456789"
    for role in ("webhook", "jobs", "read", "operator", "admin")
}


def clean_environment(**extra):
    """Return this process's environment without the variables that could select the developer's systems."""
    foreign = ("BURNWARDEN_", "KUBECONFIG", "KUBERNETES_", "SLURM_", "HELM_")
    retained = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(foreign) and not name.lower().endswith("_proxy")
    }
    return retained | {name: str(value) for name, value in extra.items()}


class Service(HttpServer):
    """Runs `burnwarden serve` with `config`, plus an address, a state directory and a token for each role.

    A key set to None is omitted. The file is rewritten at each start, so a test may change `config` and
    restart. `http` sends the admin token. Two instances with one `database_url` are replicas.
    """

    ready_path = "/readyz"

    def __init__(self, config=(), *, env=(), port=None, directory=None, program=BURNWARDEN):
        self.env = clean_environment(**dict(env))
        super().__init__("burnwarden", port=port, directory=directory, env=self.env)
        self.program = program
        self.config_file = self.directory / "burnwarden.yaml"
        self.config = {
            "listen": self.address,
            "state_dir": self.directory / "state",
            "tokens": [{"name": role, "role": role, "token": token} for role, token in TOKENS.items()],
        } | dict(config)
        self.webhook_url = f"{self.url}/webhooks/alertmanager"
        self.http.headers.update(build_auth_header("admin"))

    def build_command(self):
        return [*self.program, "serve", "--config", self.write_config()]

    def start(self, *, wait=True):
        state_directory = self.directory / "state"
        is_new_database = not state_directory.exists() and not self.config.get("database_url")
        # A service that is not forked runs the migrations itself, as on a user's first start.
        if is_new_database and can_fork(self.program, self._options):
            state_directory.mkdir(mode=0o700)
            copy_migrated_sqlite(state_directory / "burnwarden.db")
        return super().start(wait=wait)

    def write_config(self):
        config = {key: value for key, value in self.config.items() if value is not None}
        self.config_file.write_text(json.dumps(config, indent=2, default=str, ensure_ascii=False))
        return self.config_file

    def create_client(self, role):
        """Return a new client with the token of `role`, or without a token if `role` is None."""
        return create_http_client(self.url, headers=build_auth_header(role) if role else {})

    def send(self, *alerts, **options):
        """Send `alerts` in one webhook, and assert that it is accepted."""
        body = build_webhook(*alerts, **options)
        return self.request("POST", self.webhook_url, json=body, headers=build_auth_header("webhook"))

    def get(self, path, **params):
        """The JSON at `/api/v1/PATH`, or at PATH if it starts with a slash."""
        return self.request("GET", path if path.startswith("/") else f"/api/v1/{path}", params=params or None)

    def list_items(self, path, **params):
        """Return the items of all pages of a list endpoint."""
        page = self.get(path, **params)
        items = page["items"]
        while page["next"]:
            page = self.get(path, **params, cursor=page["next"])
            items += page["items"]
        return items

    def run_cli(self, *args, role="admin", check=True, **options):
        """Runs a command against this service and returns the finished process."""
        env = self.env | {"BURNWARDEN_URL": self.url, "BURNWARDEN_TOKEN": TOKENS[role]}
        return run_program(*self.program, *args, check=check, **{"env": env, "cwd": self.directory} | options)

    def build_alertmanager_config(self, **route):
        return build_routing_config(self.webhook_url, token=TOKENS["webhook"], **route)


def build_auth_header(role):
    return {"Authorization": f"Bearer {TOKENS[role]}"}
