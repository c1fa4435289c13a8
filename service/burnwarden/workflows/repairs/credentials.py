"""The credential with which one task run reports its result. Only its hash is stored."""

import hashlib
import secrets


def generate_credential() -> str:
    return secrets.token_urlsafe(32)


def hash_credential(credential: str) -> str:
    return hashlib.sha256(credential.encode(errors="replace")).hexdigest()
