"""Connection URLs as managed services issue them, against a real server with TLS."""

import os

import pytest

from burnwarden.domain.errors import InvalidError, UnavailableError
from burnwarden.store.database import Database
from tests.support.postgres import Postgres
from tests.support.programs import run_program


@pytest.fixture(scope="module")
def server(start_shared):
    server = Postgres(ssl="on")
    data_directory = server.directory / "data"
    key_file, server.certificate = data_directory / "server.key", data_directory / "server.crt"
    run_program(
        *("openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-subj", "/CN=database", "-addext", "subjectAltName=IP:127.0.0.1"),
        *("-keyout", key_file, "-out", server.certificate),
    )
    os.chown(key_file, data_directory.stat().st_uid, -1)
    return start_shared(server)


async def is_encrypted(url):
    database = Database(url)
    try:
        async with database.read() as connection:
            result = await connection.exec_driver_sql(
                "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
            )
            return result.scalar()
    finally:
        await database.close()


@pytest.mark.parametrize(
    "query",
    [
        "sslmode=require&pgbouncer=true&connection_limit=1&supa=base-pooler.x&schema=public",
        "channel_binding=prefer&gssencmode=disable&sslsni=1&fallback_application_name=psql",
        "ssl=true",
        "ssl=require",
    ],
)
async def test_parameters_of_other_drivers_are_accepted(server, query):
    assert await is_encrypted(f"{server.get_url()}?{query}")


@pytest.mark.parametrize("query", ["sslmode=require&channel_binding=require", "sslrootcert=system"])
async def test_only_a_trusted_server_is_accepted(server, query, monkeypatch):
    with pytest.raises(UnavailableError, match=r"certificate failed verification.*sslrootcert"):
        await is_encrypted(f"{server.get_url()}?{query}")
    monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
    assert await is_encrypted(f"{server.get_url()}?{query}")


async def test_channel_binding_verifies_the_host_name_against_sslrootcert(server):
    url = f"{server.get_url()}?sslmode=require&channel_binding=require&sslrootcert={server.certificate}"
    assert await is_encrypted(url)
    with pytest.raises(UnavailableError, match="mismatch"):
        await is_encrypted(url.replace("127.0.0.1", "localhost"))


@pytest.mark.parametrize(
    "query",
    [
        "gssencmode=require",
        "sslsni=0",
        "require_auth=scram-sha-256",
        "channel_binding=required",
        "channel_binding=require&sslmode=disable",
        "ssl=true&sslmode=prefer",
        "sslrootcert=system&sslcrl=revoked.pem",
    ],
)
def test_a_security_parameter_that_cannot_be_honoured_is_rejected(query):
    with pytest.raises(InvalidError, match=query.partition("&")[0]) as raised:
        Database(f"postgresql://user:hunter2@127.0.0.1/burnwarden?{query}")
    assert "hunter2" not in str(raised.value)
