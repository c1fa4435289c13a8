"""Runs npm's `oidc-provider` as a child process."""

import json
import time
from pathlib import Path

from joserfc import jwk, jwt

from tests.support.processes import HttpServer
from tests.support.programs import ROOT, require_program

MODULES = ROOT / ".tools/oidc/node_modules"
CLIENT_SECRET = "client secret+with:reserved%characters"
GROUPS = {"lead": ["sre", "sre-leads"], "oncall": ["sre"], "researcher": ["ml-eng"], "guest": ["sales"]}


def generate_key():
    return jwk.RSAKey.generate_key(auto_kid=True)


class OidcProvider(HttpServer):
    """The first of `keys` signs. To rotate them, change `keys` and restart."""

    ready_path = "/.well-known/openid-configuration"

    def __init__(self):
        super().__init__("oidc-provider")
        self.keys = [generate_key()]
        self.redirect_uris = []
        self.config = {
            "issuer": self.url,
            "client_id": "burnwarden",
            "client_secret": CLIENT_SECRET,
            "roles": {"admin": ["sre-leads"], "operator": ["sre"], "read": ["ml-eng"]},
        }

    def build_command(self):
        if not (MODULES / "oidc-provider").is_dir():
            require_program("oidc-provider")  # skips the test, or fails it in CI
        client = {
            "client_id": "burnwarden",
            "client_secret": CLIENT_SECRET,
            "redirect_uris": self.redirect_uris,
            "grant_types": [
                "authorization_code",
                "refresh_token",
                "urn:ietf:params:oauth:grant-type:device_code",
            ],
        }
        keys = [key.as_dict(private=True) for key in self.keys]
        config = {
            "modules": str(MODULES),
            "issuer": self.url,
            "port": self.port,
            "keys": keys,
            "client": client,
            "groups": GROUPS,
        }
        (config_file := self.directory / "provider.json").write_text(json.dumps(config))
        return [require_program("node"), Path(__file__).with_suffix(".mjs"), config_file]

    def sign_token(self, user="oncall", *, key=None, algorithm="RS256", **overrides):
        """Sign a token with the provider's key. An override of None removes that claim."""
        key = key or self.keys[0]
        claims = {
            "iss": self.url,
            "aud": "burnwarden",
            "sub": user,
            "exp": time.time() + 600,
            "groups": GROUPS[user],
        }
        claims = {name: value for name, value in (claims | overrides).items() if value is not None}
        return jwt.encode(
            {"alg": algorithm, "kid": self.keys[0].kid if key.kid is None else key.kid},
            claims,
            key,
            algorithms=[algorithm],
        )
