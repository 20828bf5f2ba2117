"""allauth's pages that add and remove second factors, as pages of the console."""

from collections.abc import Callable
from typing import Any

from allauth.core import context
from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.views import GenerateRecoveryCodesView, ViewRecoveryCodesView
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from allauth.mfa.totp.views import ActivateTOTPView, DeactivateTOTPView
from allauth.mfa.utils import decrypt, encrypt, is_mfa_enabled
from allauth.mfa.webauthn.forms import AddWebAuthnForm
from allauth.mfa.webauthn.views import AddWebAuthnView, RemoveWebAuthnView
from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.template.response import TemplateResponse
from django.urls import reverse, reverse_lazy
from django.views.decorators.http import require_GET, require_http_methods

from interlock.accounts import second_factors
from interlock.accounts.people import require_local
from interlock.models import Person
from interlock.protocol.errors import Conflict
from interlock.web import pages
from interlock.web.account_forms import refusal_of
from interlock.web.sign_in import throttling
from interlock.web.sign_in.factors import WRONG_CODE, WRONG_PASSKEY, why_no_passkeys

_DRAFT = "totp_draft"


class NewAppForm(forms.Form):
    """Unlike allauth's form, it keeps the new key encrypted and uses up the first code."""

    code = forms.CharField(
        label="Code from the app",
        error_messages={"required": WRONG_CODE},
        widget=forms.TextInput({"inputmode": "numeric", "autocomplete": "one-time-code"}),
    )

    def __init__(self, *, user: Person, **options: Any) -> None:
        super().__init__(**options)
        # Kept until it is confirmed: a phone may reload the page on the way back from the app.
        draft = context.request.session.setdefault(_DRAFT, encrypt(generate_totp_secret()))
        self.app = TOTP(Authenticator(user=user, data={"secret": draft}))
        self.secret = decrypt(draft)

    def clean_code(self) -> None:
        if not self.app.validate_code(self.cleaned_data["code"]):
            raise forms.ValidationError(WRONG_CODE)
        del context.request.session[_DRAFT]


class NewPasskeyForm(AddWebAuthnForm):  # type: ignore[misc]
    name = forms.CharField(label="Name", required=False, max_length=100)

    def clean(self) -> Any:
        try:
            return super().clean()
        except KeyError:
            # allauth lets this through when a part of the credential is missing.
            raise forms.ValidationError(WRONG_PASSKEY) from None


class Refusing:
    """Answers an invalid form as the console's other pages do, and undoes its transaction."""

    def form_invalid(self, form: forms.Form) -> HttpResponse:
        raise refusal_of(form)


class AddApp(Refusing, ActivateTOTPView):  # type: ignore[misc]
    form_class = NewAppForm

    def dispatch(self, request: HttpRequest) -> Any:
        if is_mfa_enabled(request.user, [Authenticator.Type.TOTP]):
            # allauth would lead to the page that removes the app.
            return pages.go(request, reverse("account"))
        return super().dispatch(request)


class AddPasskey(Refusing, AddWebAuthnView):  # type: ignore[misc]
    form_class = NewPasskeyForm


class NewRecoveryCodes(Refusing, GenerateRecoveryCodesView):  # type: ignore[misc]
    pass


def _page(view: Callable[..., HttpResponse], done: str = "") -> Callable[..., HttpResponseBase]:
    """Puts `view` in the console's frame. Its form needs the person's password, and says `done`."""

    @require_http_methods(["GET", "POST"])
    @pages.signed_in
    def page(request: HttpRequest, person: Person, /, **route: int) -> HttpResponse:
        require_local(person)
        try:
            if request.method == "GET":
                return _framed(request, person, view(request, **route))
            with (
                throttling.guessing(request, person, "password"),
                second_factors.changing(person, password=request.POST.get("password", "")),
            ):
                response = view(request, **route)
        except Http404:
            if request.method == "GET":
                return pages.go(request, reverse("account"))
            raise Conflict("Your account does not have this second factor.") from None
        messages.success(request, done)
        return pages.go(request, response.get("Location") or reverse("account"))

    return page


def _framed(request: HttpRequest, person: Person, response: HttpResponse) -> HttpResponse:
    if not isinstance(response, TemplateResponse):
        return response
    types = [factor.type for factor in second_factors.of(person)]
    frame = pages.navigation(person) | {
        "why_no_passkeys": why_no_passkeys(request),
        "has_one_factor": sum(each != Authenticator.Type.RECOVERY_CODES for each in types) == 1,
    }
    response.context_data = frame | (response.context_data or {})
    return response.render()


add_app = _page(AddApp.as_view(), "The authenticator app is on.")
remove_app = _page(DeactivateTOTPView.as_view(), "The authenticator app is off.")
add_passkey = _page(AddPasskey.as_view(), "The passkey is added.")
remove_passkey = _page(
    RemoveWebAuthnView.as_view(success_url=reverse_lazy("account")), "The passkey is removed."
)
new_recovery_codes = _page(NewRecoveryCodes.as_view(), "You have new recovery codes.")
recovery_codes = require_GET(_page(ViewRecoveryCodesView.as_view()))
