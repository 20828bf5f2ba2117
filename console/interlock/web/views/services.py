"""The admin's pages for services."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from interlock.accounts import people, services
from interlock.models import Person
from interlock.web import pages
from interlock.web.account_forms import NewService, NewToken, ServiceChange, cleaned


@require_POST
@pages.signed_in
def add(request: HttpRequest, person: Person) -> HttpResponse:
    service = services.add_service(cleaned(NewService(request.POST))["name"], by=person)
    messages.success(request, f"Added {service.username}. It needs a token to make calls.")
    return pages.go(request, reverse("service", args=[service.pk]))


@require_http_methods(["GET", "POST"])
@pages.signed_in
def show(request: HttpRequest, person: Person, service_id: int) -> HttpResponse:
    service = services.get_service(service_id, by=person)
    if request.method == "GET":
        context = {"service": service, "tokens": service.tokens.order_by("created_at")}
        return pages.show(request, person, "people/service.html", context)
    name, active = service.username, cleaned(ServiceChange(request.POST))["change"] == "activate"
    services.set_active(name, active, by=person)
    if active:
        messages.success(request, f"{name} is active again. It needs a new token.")
    else:
        messages.success(request, f"{name} is deactivated, and its tokens are revoked.")
    return pages.go(request, request.path)


@require_POST
@pages.signed_in
def create_token(request: HttpRequest, person: Person, service_id: int) -> HttpResponse:
    service = services.get_service(service_id, by=person)
    secret = people.create_token(service.username, **cleaned(NewToken(request.POST)), by=person)
    context = {
        "what": f"The new token of {service.username}",
        "secret": secret,
        "link": reverse("service", args=[service.pk]),
        "tokens": service.tokens.order_by("created_at"),
    }
    return render(request, "people/new_token.html", context)
