"""allauth's page that asks for a code or a passkey after the password.

Its forms would count guesses by a limit that a new password does not lift, so these leave the
counting to `throttling`.
"""

from typing import Any

from allauth.account.adapter import get_adapter
from allauth.mfa.base.forms import AuthenticateForm
from allauth.mfa.base.views import AuthenticateView
from allauth.mfa.models import Authenticator
from allauth.mfa.webauthn.forms import AuthenticateWebAuthnForm
from allauth.mfa.webauthn.internal import auth as webauthn
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.urls import reverse

from interlock.accounts import second_factors
from interlock.protocol.errors import Refusal
from interlock.web import pages
from interlock.web.account_forms import refusal_of
from interlock.web.sign_in import throttling
from interlock.web.sign_in.factors import WRONG_CODE, WRONG_PASSKEY, why_no_passkeys


class CodeForm(AuthenticateForm):  # type: ignore[misc]
    def clean_code(self) -> None:
        for factor in second_factors.of(self.user):
            takes_codes = factor.type != Authenticator.Type.WEBAUTHN
            if takes_codes and factor.wrap().validate_code(self.cleaned_data["code"]):
                self.authenticator = factor
                return
        raise ValidationError(WRONG_CODE)


class PasskeyForm(AuthenticateWebAuthnForm):  # type: ignore[misc]
    def clean_credential(self) -> Authenticator:
        credential = self.cleaned_data["credential"]
        try:
            webauthn.parse_authentication_response(credential)
        except KeyError:
            raise ValidationError(WRONG_PASSKEY) from None
        self.authenticator = webauthn.complete_authentication(self.user, credential)
        return self.authenticator


class SecondStep(AuthenticateView):  # type: ignore[misc]
    form_class = CodeForm
    webauthn_form_class = PasskeyForm

    def dispatch(self, request: HttpRequest) -> Any:
        if request.user.is_authenticated:
            return pages.go(request, reverse("account_login"))
        return super().dispatch(request)

    def post(self, request: HttpRequest) -> Any:
        person, address = self.stage.login.user, get_adapter().get_client_ip(request)
        try:
            with throttling.guessing(request, person, "code"):
                second_factors.verify(person, self._check, address=address)
        except Refusal as refusal:
            context = self.get_context_data() | {"problem": refusal.message}
            return self.render_to_response(context, status=refusal.status)
        return self.stage.exit()

    def _check(self) -> Authenticator:
        if not self.form.is_valid():
            raise refusal_of(self.form)
        self.form.save()
        return self.form.authenticator

    def get_context_data(self, **kwargs: Any) -> Any:
        login = self.stage.login
        return super().get_context_data(**kwargs) | {
            "name": login.user.username,
            "next": login.redirect_url,
            "types": {factor.type for factor in second_factors.of(login.user)},
            "why_no_passkeys": why_no_passkeys(self.request),
        }
