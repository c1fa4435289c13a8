"""Loads the databases that the first release wrote. `generate.py` describes their content."""

import json
import re
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

from tests.support.programs import run_program
from tests.support.webhooks import to_rfc3339

_DIRECTORY = Path(__file__).parent
# A notification's key is a hash of the document's `opened_at`, so that one value is never shifted.
_TIMESTAMP = re.compile(r'(?<![\w.-])(?<!"opened_at":)\d{10}(?:\.\d+)?(?![\w-])')


class Fixture:
    """The fixture for `database_url`, with its timestamps shifted as if it had been written a minute ago."""

    def __init__(self, database_url):
        self.database_url = database_url
        self._name = "sqlite" if database_url.startswith("sqlite") else "postgres"
        state = json.loads((_DIRECTORY / f"{self._name}.json").read_text())
        self._offset = int(time.time() - 60 - state["written_at"])
        self.config, self.nodes = state["config"], state["nodes"]
        self.open_pages, self.tickets = state["open_pages"], state["tickets"]
        self.alerts = [
            alert | {"startsAt": to_rfc3339(self._shift_time(alert["startsAt"]))} for alert in state["alerts"]
        ]

    def _shift_time(self, text):
        return datetime.fromisoformat(text).timestamp() + self._offset

    def load(self, new_uids=()):
        """`new_uids` maps node names to the uids that the test's cluster assigned."""
        sql = (_DIRECTORY / f"{self._name}.sql").read_text()
        sql = _TIMESTAMP.sub(lambda match: repr(float(match[0]) + self._offset), sql)
        for node in self.nodes:
            sql = sql.replace(node["uid"], dict(new_uids).get(node["name"], node["uid"]))
        if self._name == "postgres":
            run_program("psql", "-Xq", "--set=ON_ERROR_STOP=1", "--dbname", self.database_url, input=sql)
        else:
            with closing(sqlite3.connect(self.database_url.removeprefix("sqlite:///"))) as connection:
                connection.executescript(f"PRAGMA synchronous = OFF; {sql}")
