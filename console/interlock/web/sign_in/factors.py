"""How allauth names and stores second factors here, and at which addresses passkeys work."""

import base64
import ipaddress
from urllib.parse import urlsplit

from allauth.mfa.adapter import DefaultMFAAdapter
from cryptography.fernet import Fernet, InvalidToken
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

from interlock.models import Person
from interlock.protocol.errors import Conflict

WRONG_CODE = "This code is wrong or already used. Enter the next one."
WRONG_PASSKEY = "This passkey was not accepted. Reload the page and try again."


class Adapter(DefaultMFAAdapter):  # type: ignore[misc]
    error_messages = DefaultMFAAdapter.error_messages | {
        # The forms for codes have their own message, so only passkeys get this one.
        "incorrect_code": WRONG_PASSKEY,
        "cannot_generate_recovery_codes": "Set up an authenticator app or a passkey first.",
    }

    def _get_user_identifier(self, user: Person) -> str:
        return user.username

    def _get_site_name(self) -> str:
        return "Interlock"

    def generate_authenticator_name(self, user: Person, type: str) -> str:
        return "Passkey"

    def encrypt(self, text: str) -> str:
        return self._cipher().encrypt(text.encode()).decode()

    def decrypt(self, encrypted_text: str) -> str:
        try:
            return self._cipher().decrypt(encrypted_text).decode()
        except InvalidToken:
            raise Conflict(
                "The console's secret key has changed, so your codes cannot be checked. "
                "Ask an admin to reset your two-step sign-in."
            ) from None

    def _cipher(self) -> Fernet:
        # Stored keys depend on this salt.
        key = salted_hmac("interlock.totp", "key", algorithm="sha256").digest()
        return Fernet(base64.urlsafe_b64encode(key))


def why_no_passkeys(request: HttpRequest) -> str:
    """Why a browser refuses passkeys at the address in use, or "" if it allows them."""
    address = urlsplit(f"//{request.get_host()}")
    host = address.hostname or ""
    try:
        number = ipaddress.ip_address(host)
    except ValueError:
        if request.is_secure() or host == "localhost" or host.endswith(".localhost"):
            return ""
        return "Passkeys do not work at this address: browsers allow them only over HTTPS."
    instead = "by its host name, over HTTPS"
    if number.is_loopback and not request.is_secure():
        instead = f"at http://localhost:{address.port or 80}"
    return (
        f"Passkeys do not work at an IP address such as {host}. "
        f"To use them, open the console {instead}."
    )
