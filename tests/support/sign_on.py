"""A real OpenID Connect provider on loopback, and an authenticator app."""

import base64
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP

from tests.support.console import eventually, free_port

CLIENT_SECRET = "a-secret-for-tests"


def variables(issuer="https://id.example.com", **more):
    given = {
        "ISSUER": issuer,
        "CLIENT_ID": "interlock",
        "CLIENT_SECRET": CLIENT_SECRET,
        "NAME": "Acme ID",
        "REVIEWER_GROUPS": "finance, Support Leads",
        "ADMIN_GROUPS": "platform",
    }
    return {f"INTERLOCK_OIDC_{name}": value for name, value in (given | more).items()}


@contextmanager
def identity_provider():
    """Yields a client for it. It has a process of its own, where its warnings are not errors."""
    port = free_port()
    command = [sys.executable, "-m", "oidc_provider_mock", "--port", str(port)]
    with (
        subprocess.Popen(command) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http,
    ):

        def answers():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                return http.get("/.well-known/openid-configuration").is_success

        try:
            eventually(answers, 90)
            yield http
        finally:
            process.terminate()


def code_of(key, steps_ahead=0):
    app = TOTP(base64.b32decode(key.replace(" ", "")), 6, SHA1(), 30)
    return app.generate(time.time() + 30 * steps_ahead).decode()
