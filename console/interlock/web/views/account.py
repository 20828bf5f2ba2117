"""Everybody's own account: their time zone, password and tokens."""

import zoneinfo
from uuid import UUID

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from interlock.accounts import directory, people, second_factors
from interlock.models import Person
from interlock.web import pages
from interlock.web.account_forms import NewPassword, NewToken, TimeZone, cleaned
from interlock.web.sign_in import throttling
from interlock.web.sign_in.factors import why_no_passkeys


@require_safe
@pages.signed_in
def show(request: HttpRequest, person: Person) -> HttpResponse:
    factors = second_factors.of(person)
    context = {
        "zones": sorted(zoneinfo.available_timezones()),
        "tokens": person.tokens.order_by("created_at"),
        "is_from_provider": directory.is_from_provider(person),
        "has_app": any(each.type == second_factors.Type.TOTP for each in factors),
        "passkeys": [each for each in factors if each.type == second_factors.Type.WEBAUTHN],
        "codes_left": second_factors.recovery_codes_left(person),
        "why_no_passkeys": why_no_passkeys(request),
    }
    return pages.show(request, person, "people/account.html", context)


@require_POST
@pages.signed_in
def change_password(request: HttpRequest, person: Person) -> HttpResponse:
    sent = cleaned(NewPassword(request.POST))
    with throttling.guessing(request, person, "password"):
        changed = people.change_own_password(person, old=sent["old"], new=sent["new"])
        update_session_auth_hash(request, changed)
    messages.success(request, "Your password is changed, and your other sessions have ended.")
    return pages.go(request, reverse("account"))


@require_POST
@pages.signed_in
def change_time_zone(request: HttpRequest, person: Person) -> HttpResponse:
    people.change_own_time_zone(person, cleaned(TimeZone(request.POST))["time_zone"])
    messages.success(request, f"Times are now shown in {person.time_zone}.")
    return pages.go(request, reverse("account"))


@require_POST
@pages.signed_in
def create_token(request: HttpRequest, person: Person) -> HttpResponse:
    secret = people.create_token(person.username, **cleaned(NewToken(request.POST)), by=person)
    tokens = person.tokens.order_by("created_at")
    context = {
        "what": "Your new token",
        "secret": secret,
        "link": reverse("account"),
        "tokens": tokens,
    }
    return render(request, "people/new_token.html", context)


@require_POST
@pages.signed_in
def revoke_token(request: HttpRequest, person: Person, token_id: UUID) -> HttpResponse:
    owner = people.revoke_token(token_id, by=person)
    messages.success(request, "The token is revoked.")
    if owner == person:
        return pages.go(request, reverse("account"))
    return pages.go(request, reverse("service" if owner.is_service else "person", args=[owner.pk]))
