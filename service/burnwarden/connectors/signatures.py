"""The headers that let the receiver of a webhook authenticate and deduplicate it."""

import hmac
import time


def build_signed_headers(body: bytes, idempotency_key: str, secret: str) -> dict[str, str]:
    """The signature covers the timestamp and the JSON `body`. It is omitted if `secret` is empty."""
    timestamp = str(int(time.time()))
    headers = {
        "Content-Type": "application/json",
        "Idempotency-Key": idempotency_key,
        "X-Burnwarden-Timestamp": timestamp,
    }
    if secret:
        digest = hmac.digest(secret.encode(), f"{timestamp}.".encode() + body, "sha256")
        headers["X-Burnwarden-Signature"] = f"sha256={digest.hex()}"
    return headers
