"""The page on which an admin erases a thread, or keeps it under a legal hold."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from interlock.audit import erasures
from interlock.models import Person
from interlock.protocol.errors import Invalid
from interlock.runs import erasure, holds
from interlock.web import pages


@require_http_methods(["GET", "POST"])
@pages.signed_in
def erase(request: HttpRequest, person: Person, thread_id: UUID) -> HttpResponse:
    thread = holds.get_thread(person, thread_id)
    if request.method == "POST":
        if not request.POST.get("is_sure"):
            raise Invalid.at({"is_sure": "Tick the box to confirm that this cannot be undone."})
        erasure.erase(person=person, thread_id=thread_id, reason=request.POST.get("reason", ""))
        return pages.go(request, request.path)
    context = {
        "thread": thread,
        "first_run": thread.runs.order_by("created_at").first(),
        "hold": holds.on(thread_id),
        "contents": erasure.contents(thread_id),
        "obstacle": erasure.why_not(thread),
        "erasure": erasures.of_thread(thread_id) if thread.erased_at else None,
    }
    return pages.show(request, person, "erasure/page.html", context)


@require_POST
@pages.signed_in
def hold(request: HttpRequest, person: Person, thread_id: UUID) -> HttpResponse:
    holds.place(person=person, thread_id=thread_id, reason=request.POST.get("reason", ""))
    return pages.go(request, reverse("erase", args=[thread_id]))


@require_POST
@pages.signed_in
def release(request: HttpRequest, person: Person, thread_id: UUID) -> HttpResponse:
    holds.release(person=person, thread_id=thread_id, reason=request.POST.get("reason", ""))
    return pages.go(request, reverse("erase", args=[thread_id]))
