"""Sign-in throttling and session revocation, on both databases."""

from burnwarden.auth.session_registry import get_client_key
from burnwarden.store import sign_ins


async def test_ten_failures_throttle_even_a_valid_attempt_until_the_bucket_drains(db):
    def attempt_sign_in(now, *, is_valid=False, client="a"):
        return db.write(lambda connection: sign_ins.admit_attempt(connection, client, now, is_valid=is_valid))

    assert [await attempt_sign_in(9000, is_valid=True) for _ in range(11)] == [0] * 11
    assert [await attempt_sign_in(9000) for _ in range(11)] == [0] * 10 + [6]
    assert await attempt_sign_in(9002, is_valid=True) == 4
    assert await attempt_sign_in(9002, client="b") == 0
    assert [await attempt_sign_in(9006), await attempt_sign_in(9006)] == [0, 6]
    assert await attempt_sign_in(9006 - 3600) == 0  # the clock was stepped back


async def test_a_session_is_revoked_once_and_its_row_is_deleted_after_it_expires(db):
    def revoke_session(session_id, now):
        return db.write(lambda connection: sign_ins.revoke_session(connection, session_id, now + 10, now))

    assert [await revoke_session("a", 0), await revoke_session("a", 1), await revoke_session("b", 10**6)] == [
        True,
        False,
        True,
    ]
    async with db.read() as connection:
        assert [await sign_ins.is_session_revoked(connection, name) for name in "ab"] == [False, True]


def test_clients_are_keyed_by_ipv4_address_or_ipv6_network():
    assert get_client_key("2001:db8::1") == get_client_key("2001:db8::2") != get_client_key("2001:db8:1::1")
    assert (
        get_client_key("::ffff:192.0.2.1")
        == get_client_key("192.0.2.1")
        != get_client_key("::ffff:192.0.2.2")
    )
