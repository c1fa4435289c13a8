"""A private single-node VictoriaMetrics."""

import json

from tests.support.processes import HttpServer
from tests.support.programs import require_program
from tests.support.waiting import wait_until


class VictoriaMetrics(HttpServer):
    ready_path = "/health"

    def __init__(self):
        self._program = require_program("victoria-metrics")
        super().__init__("victoria-metrics")

    def build_command(self):
        return [
            self._program,
            f"-storageDataPath={self.directory / 'data'}",
            f"-httpListenAddr={self.address}",
            "-retentionPeriod=100y",
        ]

    def import_samples(self, samples_by_series):
        """Store (seconds, value) samples by `name{labels}`, and wait until they can be queried."""
        lines = [
            f"{series} {value} {round(timestamp * 1000)}\n"
            for series, samples in samples_by_series.items()
            for timestamp, value in samples
        ]
        self.request("POST", "/api/v1/import/prometheus", content="".join(lines))

        def is_imported():
            self.request("GET", "/internal/force_flush")
            exported = self.http.get("/api/v1/export", params={"match[]": '{__name__!=""}'})
            return sum(len(json.loads(line)["values"]) for line in exported.iter_lines()) == len(lines)

        wait_until(is_imported, description="VictoriaMetrics to store the samples")
