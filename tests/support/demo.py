"""`burnwarden demo` as a process."""

import re
import signal

from burnwarden.auth.sessions import build_sign_in_link
from burnwarden.config.access import ensure_admin_token
from tests.support.processes import HttpServer, create_temporary_directory
from tests.support.service import BURNWARDEN, clean_environment
from tests.support.waiting import wait_until


class Demo(HttpServer):
    ready_path = "/readyz"
    stop_signal = signal.SIGHUP  # as when its terminal is closed

    def __init__(self, *options, **environment):
        self.temporary, self._demo_options = create_temporary_directory("demo-state"), options
        super().__init__("demo", env=clean_environment(TMPDIR=self.temporary, **environment))

    def build_command(self):
        return [*BURNWARDEN, "demo", "--port", self.port, *self._demo_options]

    def get_token(self):
        (file,) = self.temporary.rglob("admin-token")
        return ensure_admin_token(file.parent)

    def get_sign_in_link(self):
        return build_sign_in_link(self.url, self.get_token())

    def wait_for_output(self, expected_text):
        return wait_until(lambda: re.search(expected_text, self.read_log()), description=expected_text)

    def get(self, path, **params):
        return self.request("GET", f"/api/v1/{path}", params=params)
