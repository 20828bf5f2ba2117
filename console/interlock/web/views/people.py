"""The admin's People pages."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from interlock.accounts import directory, people, second_factors, services
from interlock.database import paging
from interlock.models import Person
from interlock.protocol.errors import Outdated
from interlock.protocol.states import Role
from interlock.web import pages
from interlock.web.account_forms import NewPerson, PersonChange, cleaned

ROLES = {
    Role.REQUESTER: "Starts runs, and follows their own",
    Role.REVIEWER: "Reads runs and decides reviews",
    Role.OPERATOR: "Starts, cancels, rewinds and settles any run",
    Role.AUDITOR: "Reads everything and changes nothing",
    Role.ADMIN: "All of these, and manages people",
}


def _shown_once(request: HttpRequest, what: str, secret: str, link: str) -> HttpResponse:
    return render(request, "people/secret.html", {"what": what, "secret": secret, "link": link})


@require_http_methods(["GET", "POST"])
@pages.signed_in
def index(request: HttpRequest, person: Person) -> HttpResponse:
    filters, cursor = pages.filters_in(request.GET.dict(), "search"), request.GET.get("cursor")
    found = directory.list_people(person, **filters)
    if request.method == "POST":
        sent, password = cleaned(NewPerson(request.POST)), people.new_password()
        people.add_person(
            sent["name"],
            roles=sent["role"],
            groups=sent["groups"],
            email=sent["email"],
            password=password,
            by=person,
        )
        return _shown_once(request, f"The password of {sent['name']}", password, reverse("people"))
    page = paging.page(found, cursor=cursor, limit=pages.PAGE_SIZE)
    pager = pages.pager(filters, cursor, page.next_cursor)
    context = {
        "people": page.items,
        "services": services.list_services(**filters, by=person),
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
    form = PersonChange(request.POST)
    try:
        return _change(request, person, other.username, form)
    except Outdated as outdated:
        kept = {part: text for part, text in form.edits().items() if part not in outdated.fields}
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


def _change(request: HttpRequest, person: Person, name: str, form: PersonChange) -> HttpResponse:
    sent = cleaned(form)
    match sent["change"]:
        case "password":
            password = people.new_password()
            people.change_person(name, password=password, shown=form.shown("access"), by=person)
            return _shown_once(request, f"The password of {name}", password, request.path)
        case "activate":
            people.change_person(name, active=True, shown=form.shown("access"), by=person)
            done = f"{name} is active again."
        case "deactivate":
            # However old the page is: shutting somebody out must not have to wait.
            people.change_person(name, active=False, by=person)
            done = f"{name} is deactivated. Their sessions and tokens have ended."
        case "reset_totp":
            second_factors.reset(name, shown=form.shown("access"), by=person)
            done = f"Two-step sign-in is off for {name}."
        case _:
            edits = form.edits()
            people.change_person(
                name,
                roles=sent["role"] if "roles" in edits else None,
                groups=sent["groups"] if "groups" in edits else None,
                email=edits.get("email"),
                shown=form.shown(*edits),
                by=person,
            )
            done = f"Saved {name}."
    messages.success(request, done)
    return pages.go(request, request.path)
