"""Every TLS client accepts a CA without key identifiers, as kubectl and curl do, and still verifies."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest

from burnwarden.cli.client import Client as ServiceClient
from burnwarden.cli.client import ClientError
from burnwarden.config.backends import KubernetesSettings
from burnwarden.config.monitoring import Access
from burnwarden.connectors.errors import TemporaryError
from burnwarden.connectors.http import Endpoint
from burnwarden.connectors.kubernetes.client import Client as KubernetesClient
from tests.support.programs import run_program

NO_KEY_IDENTIFIERS = ("subjectKeyIdentifier=none", "authorityKeyIdentifier=none")


class EmptyObjectHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


def create_certificate(directory, name, extension, *options):
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    request = (
        f"req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
    )
    extensions = [part for item in (extension, *NO_KEY_IDENTIFIERS) for part in ("-addext", item)]
    run_program("openssl", *request.split(), *extensions, *options, "-out", certificate, "-keyout", key)
    return certificate, key


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    ca_file, ca_key = create_certificate(directory, "ca", "basicConstraints=critical,CA:TRUE")
    other_ca_file, _ = create_certificate(directory, "other", "basicConstraints=critical,CA:TRUE")
    signing_options = ("-CA", ca_file, "-CAkey", ca_key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(
        *create_certificate(directory, "server", "subjectAltName=IP:127.0.0.1", *signing_options)
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), EmptyObjectHandler) as http_server:
        http_server.socket = context.wrap_socket(http_server.socket, server_side=True)
        threading.Thread(target=http_server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"https://127.0.0.1:{http_server.server_port}"
        yield SimpleNamespace(url=url, ca_file=ca_file, other_ca_file=other_ca_file)
        http_server.shutdown()


def test_python_rejects_the_certificate_by_default(server):
    with pytest.raises(httpx.ConnectError, match="Missing Authority Key Identifier"):
        httpx.get(server.url, verify=ssl.create_default_context(cafile=server.ca_file), trust_env=False)


async def test_the_kubernetes_client_verifies_the_chain_and_the_name(server, tmp_path):
    async def get_version(ca_file, server_name="127.0.0.1"):
        cluster = {
            "server": server.url,
            "certificate-authority": str(ca_file),
            "tls-server-name": server_name,
        }
        config = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": "token"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))
        client = KubernetesClient(KubernetesSettings(kubeconfig=kubeconfig))
        try:
            return await client.get("/version", dict)
        finally:
            await client.close()

    assert await get_version(server.ca_file) == {}
    with pytest.raises(TemporaryError, match="certificate verify failed"):
        await get_version(server.other_ca_file)
    with pytest.raises(TemporaryError, match="Hostname mismatch"):
        await get_version(server.ca_file, "other.example")


async def test_an_endpoint_verifies_the_chain(server):
    async def send_request(ca_file):
        endpoint = Endpoint("server", server.url, Access(ca_file=ca_file))
        try:
            return await endpoint.send("GET")
        finally:
            await endpoint.close()

    assert (await send_request(server.ca_file)).is_success
    with pytest.raises(TemporaryError, match="certificate verify failed"):
        await send_request(server.other_ca_file)


def test_the_command_line_client_verifies_the_chain(server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(server.ca_file))
    assert ServiceClient(server.url, "").get("status") == {}
    monkeypatch.setenv("SSL_CERT_FILE", str(server.other_ca_file))
    with pytest.raises(ClientError, match="certificate verify failed"):
        ServiceClient(server.url, "").get("status")
