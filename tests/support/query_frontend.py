"""A proxy for Prometheus that alters queries as the Thanos query frontend does by default.

Thanos (internal/cortex/querier/queryrange/step_align.go) rounds the start and the end of a range query down
to a multiple of its step, in milliseconds. It forwards instant queries unchanged.
"""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import msgspec


class QueryFrontend:
    """`response_fields` are added to each response, and `forms` records the requests."""

    def __init__(self, upstream):
        self.response_fields = {}
        self.forms = []
        frontend = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                frontend.forms.append(form)
                if self.path.endswith("/query_range"):
                    form = form | _align_to_step(form)
                response = upstream.http.post(self.path, data=form)
                body = msgspec.json.encode(response.json() | frontend.response_fields)
                self.send_response(response.status_code)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def _align_to_step(form):
    start, end, step = (round(float(form[key]) * 1000) for key in ("start", "end", "step"))
    return {"start": f"{start // step * step / 1000:.3f}", "end": f"{end // step * step / 1000:.3f}"}
