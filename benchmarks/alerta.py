"""Alerta on the same PostgreSQL, with plugins, auditing and authentication disabled."""

import os
import subprocess
import sys

from tests.support.processes import HttpServer
from tests.support.programs import ROOT

_HOME = ROOT / ".tools/alerta"


class Alerta(HttpServer):
    ready_path = "/management/gtg"

    def __init__(self, database_url):
        if not (_HOME / "bin/gunicorn").exists():
            subprocess.run([sys.executable, "-m", "venv", _HOME], check=True)
            packages = ["alerta-server[postgres]==9.1.0", "gunicorn"]
            subprocess.run([_HOME / "bin/pip", "install", "--quiet", *packages], check=True)
        environment = dict(os.environ)
        super().__init__("alerta", env=environment)
        settings = {
            "DATABASE_URL": f"{database_url}?sslmode=disable&gssencmode=disable",
            "DATABASE_NAME": database_url.rpartition("/")[2],
            "PLUGINS": [],
            "AUDIT_TRAIL": [],
            "AUTH_REQUIRED": False,
        }
        (self.directory / "alertad.conf").write_text("".join(f"{k} = {v!r}\n" for k, v in settings.items()))
        environment["ALERTA_SVR_CONF_FILE"] = str(self.directory / "alertad.conf")

    def build_command(self):
        workers = ["-w", 2, "--threads", 4, "--preload"]
        return [_HOME / "bin/gunicorn", "-b", self.address, *workers, "alerta.app:create_app()"]
