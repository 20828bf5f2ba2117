"""Where we part from allauth's OpenID Connect client. `sso.py` has the views."""

import string
from typing import Any
from urllib.parse import quote

from allauth.account.adapter import get_adapter
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialAccount, SocialLogin
from allauth.socialaccount.providers.base import AuthError
from allauth.socialaccount.providers.oauth2.client import OAuth2Client
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse

from interlock.accounts.sign_on import admit
from interlock.conf import oidc
from interlock.protocol import identities
from interlock.protocol.errors import NotFound

# OAuth has both parts of a Basic header form-encoded, which allauth omits. Only what would be
# misread is encoded, for the sake of providers that do not decode.
_LEFT_PLAIN = "".join(mark for mark in string.punctuation if mark not in "%+:")


class Stale(Exception):
    """The browser came back from a sign-in that this session did not start, or long ago."""


class Denied(Exception):
    pass


def configured() -> oidc.Provider:
    if settings.OIDC is None:
        raise NotFound("Single sign-on is not configured.")
    return settings.OIDC


class Client(OpenIDConnectOAuth2Adapter):  # type: ignore[misc]
    @property
    def openid_config(self) -> dict[str, Any]:
        found: dict[str, Any] = super().openid_config
        if found["issuer"].rstrip("/") != configured().issuer:
            raise ValueError(f"It calls itself {found['issuer']}, unlike INTERLOCK_OIDC_ISSUER.")
        for name in ("authorization_endpoint", "token_endpoint", "userinfo_endpoint"):
            if name in found and not oidc.is_protected(found[name]):
                raise ValueError(f"Its {name} is not an https address.")
        return found

    @property
    def basic_auth(self) -> bool:
        if chosen := configured().client_auth:
            return chosen == oidc.BASIC
        # The default is that of OpenID Connect Discovery.
        offered = self.openid_config.get("token_endpoint_auth_methods_supported") or [oidc.BASIC]
        return oidc.BASIC in offered and oidc.POST not in offered

    def get_access_token_data(
        self, request: HttpRequest, app: object, client: OAuth2Client, **options: object
    ) -> Any:
        if client.basic_auth:
            client.consumer_key = quote(client.consumer_key, safe=_LEFT_PLAIN)
            client.consumer_secret = quote(client.consumer_secret, safe=_LEFT_PLAIN)
        return super().get_access_token_data(request, app, client, **options)

    def get_callback_url(self, request: HttpRequest, app: object) -> str:
        path = reverse("sso_callback")
        return (
            settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)
        )

    def _fetch_user_info(self, access_token: str) -> Any:
        offered = "userinfo_endpoint" in self.openid_config
        return super()._fetch_user_info(access_token) if offered else {}


class Provider(OpenIDConnectProvider):  # type: ignore[misc]
    oauth2_adapter_class = Client

    def sociallogin_from_response(self, request: HttpRequest, response: Any) -> SocialLogin:
        """Without allauth's copy of the claims, and without an email address to match on."""
        identity = identities.read(
            configured().issuer,
            configured().mapping,
            id_token=response.get("id_token", {}),
            userinfo=response["userinfo"],
        )
        login = SocialLogin(
            provider=self, account=SocialAccount(provider=oidc.PROVIDER_ID, uid=identity.key)
        )
        login.identity = identity
        return login


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest, sociallogin: SocialLogin) -> bool:
        return False

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        sociallogin.user = admit(sociallogin.identity, address=get_adapter().get_client_ip(request))

    def on_authentication_error(
        self,
        request: HttpRequest,
        provider: Provider,
        error: str,
        exception: Exception | None,
        extra_context: dict[str, object],
    ) -> None:
        if exception is not None:
            raise exception
        if "state" not in extra_context:
            raise Stale
        if error == AuthError.CANCELLED:
            raise Denied
        said = " ".join(request.GET.get(name, "") for name in ("error", "error_description"))
        raise ValueError(f"It answered: {said}")
