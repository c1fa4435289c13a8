"""A private Prometheus, and a scrape target for it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.processes import HttpServer, free_port
from tests.support.programs import require_program, run_program


def run_promtool(*args, **options):
    return run_program("promtool", *args, **options)


class Prometheus(HttpServer):
    """Scrapes and evaluates each `interval`. Change its attributes or call `set_rules`, then `reload`.

    targets: job name -> URL of the metrics, or a list of them. Their own labels are kept.
    rules: rule files, each as a Path, as text or as a dict.
    alertmanagers: their URLs.
    history: OpenMetrics text, with times in seconds, to load before the first start.
    """

    def __init__(
        self,
        *,
        targets=(),
        rules=(),
        alertmanagers=(),
        history="",
        external_labels=(),
        flags=(),
        interval="1s",
    ):
        self._program = require_program("prometheus")
        super().__init__("prometheus")
        self.targets = dict(targets)
        self.rules = [rules] if isinstance(rules, str | dict | Path) and rules else list(rules)
        self.alertmanagers = list(alertmanagers)
        self.external_labels = dict(external_labels)
        self.flags = list(flags)
        self.interval = interval
        if history:
            self.load_history(history)

    def build_command(self):
        return [
            self._program,
            f"--config.file={self._write_config()}",
            f"--storage.tsdb.path={self.directory / 'data'}",
            "--storage.tsdb.retention.time=10y",
            f"--web.listen-address={self.address}",
            f"--web.external-url={self.url}",
            "--web.enable-lifecycle",
            "--rules.alert.resend-delay=1s",
            *self.flags,
        ]

    def reload(self):
        self._write_config()
        self.request("POST", "/-/reload")

    def set_rules(self, *rules):
        self.rules = list(rules)
        self.reload()

    def load_history(self, openmetrics):
        """Import past samples, and restart a running server so that it loads them."""
        source = self.directory / "history.txt"
        source.write_text(openmetrics.removesuffix("# EOF\n").rstrip("\n") + "\n# EOF\n")
        backfill = ["tsdb", "create-blocks-from", "--max-block-duration=2000h", "openmetrics"]
        run_promtool(*backfill, source, self.directory / "data")
        if self.alive:
            self.restart()

    def query(self, promql, at=None):
        """The `result` of an instant query."""
        form = {"query": promql} | ({} if at is None else {"time": at})
        return self.request("POST", "/api/v1/query", data=form)["data"]["result"]

    def query_value(self, promql, at=None):
        """Return the value of the query's only series, or None if the result is empty."""
        result = self.query(promql, at)
        assert len(result) <= 1, f"{promql} gave {len(result)} series"
        return float(result[0]["value"][1]) if result else None

    def list_alerts(self, state="firing"):
        alerts = self.request("GET", "/api/v1/alerts")["data"]["alerts"]
        return [alert for alert in alerts if alert["state"] == state]

    def _write_config(self):
        peers = [urlsplit(url).netloc for url in self.alertmanagers]
        config = {
            "global": {
                "scrape_interval": self.interval,
                "evaluation_interval": self.interval,
                "external_labels": self.external_labels,
            },
            "rule_files": [
                str(self._write_rule_file(index, rules)) for index, rules in enumerate(self.rules)
            ],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": peers}]}]},
            "scrape_configs": [_build_scrape_config(name, urls) for name, urls in self.targets.items()],
        }
        file = self.directory / "prometheus.yml"
        file.write_text(json.dumps(config))
        return file

    def _write_rule_file(self, index, rules):
        if isinstance(rules, Path):
            return rules.resolve()
        file = self.directory / f"rules-{index}.yml"
        file.write_text(rules if isinstance(rules, str) else json.dumps(rules))
        return file


def _build_scrape_config(name, urls):
    parts = [urlsplit(url) for url in ([urls] if isinstance(urls, str) else urls)]
    groups = [
        {"targets": [url.netloc], "labels": {"__metrics_path__": url.path or "/metrics"}} for url in parts
    ]
    return {"job_name": name, "honor_labels": True, "static_configs": groups}


class ScrapeTarget:
    """Serves `text` at `url`; assign to `text` to change what Prometheus sees."""

    def __init__(self, text=""):
        self.text = text
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/metrics"
        self._server = None

    def build_response(self):
        return "text/plain; version=0.0.4", (self.text.rstrip("\n") + "\n").encode()

    def start(self):
        target = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                content_type, body = target.build_response()
                self.send_response(200)
                self.send_header("Content-Type", content_type)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def __enter__(self):
        return self if self._server else self.start()

    def __exit__(self, *_):
        self.stop()
