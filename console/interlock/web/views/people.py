"""The admin's People pages, and everybody's own account."""

import zoneinfo
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from interlock.accounts import directory, people, totp
from interlock.database import paging
from interlock.models import Person
from interlock.protocol.errors import Invalid, Outdated
from interlock.protocol.states import Role
from interlock.web import pages
from interlock.web.sign_in import throttling

ROLES = {
    Role.REQUESTER: "Starts runs, and follows their own",
    Role.REVIEWER: "Reads runs and decides reviews",
    Role.OPERATOR: "Starts, cancels, rewinds and settles any run",
    Role.AUDITOR: "Reads everything and changes nothing",
    Role.ADMIN: "All of these, and manages people",
}


def _roles(request: HttpRequest) -> list[Role]:
    if roles := [role for role in Role if role in request.POST.getlist("role")]:
        return roles
    raise Invalid("Choose at least one role.")


def _groups(request: HttpRequest) -> list[str]:
    return request.POST.get("groups", "").split(",")


def _shown_once(request: HttpRequest, what: str, secret: str, link: str) -> HttpResponse:
    return render(request, "people/secret.html", {"what": what, "secret": secret, "link": link})


@require_http_methods(["GET", "POST"])
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    filters, cursor = pages.filters_in(request.GET.dict(), "search"), request.GET.get("cursor")
    found = directory.list_people(person, **filters)
    if request.method == "POST":
        name, password = request.POST.get("name", "").strip(), people.new_password()
        roles, groups, email = _roles(request), _groups(request), request.POST.get("email", "")
        people.add_person(
            name, roles=roles, groups=groups, email=email, password=password, by=person
        )
        return _shown_once(request, f"The password of {name}", password, reverse("people"))
    page = paging.page(found, cursor=cursor, limit=pages.PAGE_SIZE)
    pager = pages.pager(filters, cursor, page.next_cursor)
    context = {
        "people": page.items,
        "roles": ROLES,
        "filters": filters,
        "pager": pager,
        "provider": settings.OIDC is not None,
    }
    return pages.show(request, person, "people/index.html", context)


@require_http_methods(["GET", "POST"])
@pages.signed_in
def show(request: HttpRequest, person: Person, person_id: int) -> HttpResponse:
    other = directory.get_person(person, person_id)
    if request.method == "GET":
        return pages.show(request, person, "people/show.html", _page_of(other, {}))
    try:
        return _change(request, person, other.username)
    except Outdated as outdated:
        kept = {part: text for part, text in _edits(request).items() if part not in outdated.fields}
        context = _page_of(directory.get_person(person, person_id), kept)
        return pages.show_again(request, person, "people/show.html", context, outdated)


def _page_of(other: Person, edits: dict[str, str]) -> dict[str, Any]:
    shown = directory.as_shown(other)
    draft = shown | edits
    return {
        "other": other,
        "shown": shown,
        "draft": draft,
        "ticked": draft["roles"].split(", "),
        "roles": ROLES,
        "tokens": other.tokens.order_by("created_at"),
    }


def _change(request: HttpRequest, person: Person, name: str) -> HttpResponse:
    match request.POST.get("change"):
        case "password":
            password = people.new_password()
            people.change_person(
                name, password=password, shown=_shown(request, "access"), by=person
            )
            return _shown_once(request, f"The password of {name}", password, request.path)
        case "activate":
            people.change_person(name, active=True, shown=_shown(request, "access"), by=person)
        case "deactivate":
            # However old the page is: shutting somebody out must not have to wait.
            people.change_person(name, active=False, by=person)
        case "reset_totp":
            totp.reset(name, shown=_shown(request, "access"), by=person)
        case _:
            edits = _edits(request)
            people.change_person(
                name,
                roles=_roles(request) if "roles" in edits else None,
                groups=_groups(request) if "groups" in edits else None,
                email=edits.get("email"),
                shown=_shown(request, *edits),
                by=person,
            )
    messages.success(request, f"Saved {name}.")
    return pages.go(request, request.path)


def _edits(request: HttpRequest) -> dict[str, str]:
    """The details that the admin changed. The others stay as they are now, not as the page was."""
    if request.POST.get("change") in ("password", "activate", "reset_totp"):
        return {}
    sent = {
        "email": request.POST.get("email"),
        "roles": ", ".join(sorted(request.POST.getlist("role"))),
        "groups": request.POST.get("groups", ""),
    }
    shown = _shown(request, *sent)
    return {p: text for p, text in sent.items() if text is not None and text != shown.get(p)}


def _shown(request: HttpRequest, *parts: str) -> dict[str, str]:
    """What the page showed of these parts. A program need not say."""
    posted = request.POST.dict()
    return {part: posted[f"shown_{part}"] for part in parts if f"shown_{part}" in posted}


@require_safe
@pages.signed_in
def account(request: HttpRequest, person: Person) -> HttpResponse:
    zones = sorted(zoneinfo.available_timezones())
    context = {
        "zones": zones,
        "tokens": person.tokens.order_by("created_at"),
        "is_from_provider": directory.is_from_provider(person),
        "has_totp": directory.has_totp(person),
    }
    return pages.show(request, person, "people/account.html", context)


@require_POST
@pages.signed_in
def change_password(request: HttpRequest, person: Person) -> HttpResponse:
    old, new, again = (request.POST.get(name, "") for name in ("old", "new", "again"))
    if new != again:
        raise Invalid("The two new passwords differ.")
    # First, so that a weak new password does not count as a guess at the old one.
    people.validate_new_password(new)
    with throttling.guessing(request, person, "password"):
        update_session_auth_hash(request, people.change_own_password(person, old=old, new=new))
    messages.success(request, "Your password is changed, and your other sessions have ended.")
    return pages.go(request, reverse("account"))


@require_POST
@pages.signed_in
def change_time_zone(request: HttpRequest, person: Person) -> HttpResponse:
    people.change_own_time_zone(person, request.POST.get("time_zone", ""))
    messages.success(request, f"Times are now shown in {person.time_zone}.")
    return pages.go(request, reverse("account"))


@require_POST
@pages.signed_in
def create_token(request: HttpRequest, person: Person) -> HttpResponse:
    label = request.POST.get("label", "").strip()
    secret = people.create_token(person.username, label=label, by=person)
    return _shown_once(request, "Your new token", secret, reverse("account"))


@require_POST
@pages.signed_in
def revoke_token(request: HttpRequest, person: Person, token_id: UUID) -> HttpResponse:
    owner = people.revoke_token(token_id, by=person)
    messages.success(request, "The token is revoked.")
    return pages.go(
        request, reverse("account") if owner == person else reverse("person", args=[owner.pk])
    )
