"""Credentials, certificates and time limits, which all HTTP connectors share."""

import asyncio
import ssl

import pytest

from burnwarden.config.monitoring import Access
from burnwarden.config.secret import Secret
from burnwarden.connectors.errors import PermanentError, TemporaryError
from burnwarden.connectors.http import Endpoint
from burnwarden.domain.units import Duration
from tests.support.processes import free_port
from tests.support.programs import run_program

OK = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"


async def send_request_head(reader, writer):
    head = await reader.readuntil(b"\r\n\r\n")
    writer.write(OK % len(head) + head)
    writer.close()


async def request_endpoint(handler, access, tls=None, shape=None):
    port = free_port()
    async with await asyncio.start_server(handler, "127.0.0.1", port, ssl=tls):
        endpoint = Endpoint("the server", f"{'https' if tls else 'http'}://127.0.0.1:{port}/prefix/", access)
        try:
            return await (endpoint.fetch(shape, "GET", "/x") if shape else endpoint.send("GET", "/x"))
        finally:
            await endpoint.close()


@pytest.mark.parametrize(
    ("access", "header"),
    [
        (Access(bearer_token=Secret("abc")), "Authorization: Bearer abc"),
        (Access(username="zoë", password=Secret("pw")), "Authorization: Basic em/Dqzpwdw=="),
        (Access(tenant="gpu"), "X-Scope-OrgID: gpu"),
    ],
)
async def test_credentials_are_sent(access, header):
    lines = (await request_endpoint(send_request_head, access)).text.splitlines()
    assert lines[0] == "GET /prefix/x HTTP/1.1"
    assert header in lines


async def test_a_server_is_trusted_only_by_its_certificate(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    run_program(
        "openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key
    )
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    tls.load_cert_chain(cert, key)
    tls.verify_mode = ssl.CERT_REQUIRED

    assert (
        await request_endpoint(send_request_head, Access(ca_file=cert, cert_file=cert, key_file=key), tls)
    ).is_success
    with pytest.raises(TemporaryError, match=r"cannot be reached.*certificate verify failed"):
        await request_endpoint(send_request_head, Access(), tls)
    with pytest.raises(PermanentError, match=r"missing\.pem: No such file"):
        await request_endpoint(send_request_head, Access(ca_file=tmp_path / "missing.pem"), tls)


async def test_slow_response_times_out():
    async def respond_slowly(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(OK % 10_000)
        while not (reader.at_eof() or writer.is_closing()):
            writer.write(b" ")
            await asyncio.sleep(0.05)
        writer.close()

    with pytest.raises(TemporaryError, match="did not respond before the timeout"):
        await request_endpoint(respond_slowly, Access(timeout=Duration(1)))


async def test_non_json_response_has_unknown_outcome():
    with pytest.raises(TemporaryError, match="is its URL right") as failure:
        await request_endpoint(send_request_head, Access(), shape=dict)
    assert failure.value.unknown
