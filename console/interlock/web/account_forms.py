"""The forms of the People pages and of a person's own account.

Rules that the command line shares, such as what a name may be, are in `accounts.people`.
"""

import zoneinfo
from typing import Any

from django import forms
from django.contrib.auth.password_validation import validate_password

from interlock.protocol import group_lists
from interlock.protocol.errors import Invalid
from interlock.protocol.states import Role


def refusal_of(form: forms.BaseForm) -> Invalid:
    """A form's errors as the one line that its page shows."""
    return Invalid(" ".join(str(error) for errors in form.errors.values() for error in errors))


def cleaned(form: forms.BaseForm) -> dict[str, Any]:
    if not form.is_valid():
        raise refusal_of(form)
    return form.cleaned_data


class Text(forms.CharField):
    """Optional text. It lets NUL through, which `accounts.people` refuses or makes storable."""

    def __init__(self, *, strip: bool = True) -> None:
        super().__init__(required=False, strip=strip)
        self.validators = []


class Details(forms.Form):
    email = Text()
    role = forms.TypedMultipleChoiceField(
        choices=[(role.value, role.value) for role in Role],
        coerce=Role,
        error_messages={"required": "Choose at least one role."},
    )
    groups = Text()

    def clean_groups(self) -> list[str]:
        try:
            return group_lists.read(self.cleaned_data["groups"])
        except Invalid as error:
            raise forms.ValidationError(error.message) from None


class NewPerson(Details):
    name = Text()


class PersonChange(Details):
    """A person's page. It also sends back what it showed, each part as `shown_<part>`."""

    change = Text()

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.fields["role"].required = "roles" in self.edits()

    def shown(self, *parts: str) -> dict[str, str]:
        """What the page showed of these parts. A program need not say."""
        return {part: self.data[f"shown_{part}"] for part in parts if f"shown_{part}" in self.data}

    def edits(self) -> dict[str, str]:
        """The details that the admin changed. The others stay as they are now, not as shown."""
        if self["change"].data in ("password", "activate", "deactivate", "reset_totp"):
            return {}
        sent = {
            "email": self["email"].data,
            "roles": ", ".join(sorted(self["role"].data)),
            "groups": self["groups"].data or "",
        }
        shown = self.shown(*sent)
        return {p: text for p, text in sent.items() if text is not None and text != shown.get(p)}


class NewPassword(forms.Form):
    old = Text(strip=False)
    new = Text(strip=False)
    again = Text(strip=False)

    def clean(self) -> None:
        if self.cleaned_data["new"] != self.cleaned_data["again"]:
            raise forms.ValidationError("The two new passwords differ.")
        # Here, so that a weak new password does not count as a guess at the old one.
        validate_password(self.cleaned_data["new"])


class TimeZone(forms.Form):
    time_zone = Text()

    def clean_time_zone(self) -> str:
        known = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
        if zone := known.get(self.cleaned_data["time_zone"].lower().replace(" ", "_")):
            return zone
        raise forms.ValidationError(
            "This is not a time zone. Choose one such as Europe/Paris or UTC."
        )


class NewToken(forms.Form):
    label = Text()
    expires = Text()


class NewService(forms.Form):
    name = Text()


class ServiceChange(forms.Form):
    change = forms.ChoiceField(choices=[(each, each) for each in ("activate", "deactivate")])
