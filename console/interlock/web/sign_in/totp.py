"""Two-step sign-in: setting it up, turning it off, and asking for the code."""

import base64

from allauth.account.adapter import get_adapter
from allauth.account.stages import LoginStageController
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.stages import AuthenticateStage
from allauth.mfa.totp.internal.auth import generate_totp_secret
from cryptography.fernet import Fernet, InvalidToken
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.crypto import salted_hmac
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from interlock.accounts import totp
from interlock.accounts.directory import has_totp
from interlock.accounts.people import require_local
from interlock.models import Person
from interlock.protocol.errors import Conflict, Refusal
from interlock.web import pages
from interlock.web.sign_in import throttling

_DRAFT = "totp_draft"


class Adapter(DefaultMFAAdapter):  # type: ignore[misc]
    def get_totp_label(self, user: Person) -> str:
        return user.username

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
        key = salted_hmac("interlock.totp", "key", algorithm="sha256").digest()
        return Fernet(base64.urlsafe_b64encode(key))


@require_http_methods(["GET", "POST"])
@pages.signed_in
def set_up(request: HttpRequest, person: Person) -> HttpResponse:
    require_local(person)
    if has_totp(person):
        return pages.go(request, reverse("account"))
    adapter = Adapter()
    # Kept until it is confirmed: a phone may reload the page on the way back from the app.
    draft = request.session.setdefault(_DRAFT, adapter.encrypt(generate_totp_secret()))
    secret = adapter.decrypt(draft)
    if request.method == "GET":
        picture = adapter.build_totp_svg(adapter.build_totp_url(person, secret))
        context = {
            "picture": base64.b64encode(picture.encode()).decode(),
            "key": " ".join(secret[at : at + 4] for at in range(0, len(secret), 4)),
        }
        return pages.show(request, person, "mfa/set_up.html", context)
    with throttling.guessing(request, person, "password"):
        password = request.POST.get("password", "")
        totp.turn_on(person, secret=secret, code=_code(request), password=password)
    del request.session[_DRAFT]
    messages.success(request, "Two-step sign-in is on.")
    return pages.go(request, reverse("account"))


@require_POST
@pages.signed_in
def turn_off(request: HttpRequest, person: Person) -> HttpResponse:
    with throttling.guessing(request, person, "password"):
        totp.turn_off(person, password=request.POST.get("password", ""))
    messages.success(request, "Two-step sign-in is off.")
    return pages.go(request, reverse("account"))


@require_http_methods(["GET", "POST"])
@never_cache
def ask(request: HttpRequest) -> HttpResponse:
    stage = LoginStageController.enter(request, AuthenticateStage.key)
    if stage is None or request.user.is_authenticated:
        return pages.go(request, reverse("account_login"))
    person = stage.login.user
    context = {"name": person.username, "next": stage.login.redirect_url}
    if request.method == "GET":
        return render(request, "mfa/ask.html", context)
    try:
        with throttling.guessing(request, person, "code"):
            totp.verify(person, _code(request), address=get_adapter().get_client_ip(request))
    except Refusal as refusal:
        context["problem"] = refusal.message
        return render(request, "mfa/ask.html", context, status=refusal.status)
    signed_in: HttpResponse = stage.exit()
    return signed_in


def _code(request: HttpRequest) -> str:
    typed = request.POST.get("code", "")
    return "".join(sign for sign in typed if sign in "0123456789")
