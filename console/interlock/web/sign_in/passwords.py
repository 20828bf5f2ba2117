from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.authentication import get_authentication_records
from allauth.account.views import LoginView
from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.urls import reverse

from interlock import live
from interlock.accounts.directory import is_from_provider, named
from interlock.accounts.people import record_session
from interlock.models import Person
from interlock.web.sign_in import throttling
from interlock.web.views import conversations

_METHODS = {"totp": "totp", "webauthn": "passkey", "recovery_codes": "recovery_code"}


class SignIn(LoginView):  # type: ignore[misc]
    def get_context_data(self, **kwargs: Any) -> Any:
        provider = settings.OIDC.name if settings.OIDC else ""
        return super().get_context_data(**kwargs) | {"provider": provider}


class Adapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def add_message(self, *args: object, **kwargs: object) -> None:
        """The console words its own messages."""

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: Any) -> str:
        typed = credentials.get("username", "")
        person = named(typed)
        return throttling.key_of(person) if person else f"unknown:{typed.lower()}"

    def pre_authenticate(self, request: HttpRequest, **credentials: Any) -> None:
        try:
            super().pre_authenticate(request, **credentials)
        except ValidationError as lockout:
            key = self._get_login_attempts_cache_key(request, **credentials)
            seconds = throttling.seconds_locked(request, action="login_failed", key=key)
            message = f"Too many failed sign-ins. Try again in {throttling.in_words(seconds)}."
            raise ValidationError(message, code=lockout.code) from None

    def login(self, request: HttpRequest, user: Person) -> None:
        # allauth lists the steps of this sign-in. One with a second factor names its type.
        factor = get_authentication_records(request, user)[-1].get("type")
        method = "oidc" if is_from_provider(user) else _METHODS.get(factor, "password")
        self._record(request, "person.signed_in", user, user.username, method=method)
        super().login(request, user)

    def post_login(self, request: HttpRequest, user: Person, **kwargs: Any) -> Any:
        # Whoever opens the console's bare address comes here with the inbox as their next page.
        if kwargs["redirect_url"] in (None, "", reverse("inbox")):
            kwargs["redirect_url"] = conversations.landing(user)
        return super().post_login(request, user, **kwargs)

    def respond_user_inactive(self, request: HttpRequest, user: Person) -> Any:
        reason = "The account is deactivated."
        self._record(request, "person.sign_in_refused", None, user.username, reason=reason)
        return super().respond_user_inactive(request, user)

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        # An unknown name is not recorded: it is often a password, typed into the wrong field.
        person = named(credentials.get("username", ""))
        name = person.username if person else "an unknown name"
        self._record(request, "person.sign_in_failed", None, name)

    def logout(self, request: HttpRequest) -> None:
        person = request.user
        super().logout(request)
        if isinstance(person, Person):
            self._record(request, "person.signed_out", person, person.username)
            live.person_changed(person.pk)

    def _record(
        self, request: HttpRequest, action: str, person: Person | None, name: str, **more: str
    ) -> None:
        record_session(
            action, person=person, name=name, address=self.get_client_ip(request), **more
        )
