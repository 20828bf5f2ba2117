"""What every page shares: the signed-in person, the navigation, and the live region."""

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import urlencode
from uuid import UUID

from django.contrib.auth.views import redirect_to_login
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django.utils import timezone
from django.utils.cache import add_never_cache_headers
from django_htmx.http import HttpResponseClientRedirect

from interlock.accounts import access
from interlock.governance.reviews import review_list
from interlock.models import Person
from interlock.notifications import delivery_list
from interlock.protocol.errors import Conflict, Invalid, Outdated, SignedOut
from interlock.runs import agents, timeline
from interlock.serving import disk
from interlock.web.middleware import repeats

Route = ParamSpec("Route")
PAGE_SIZE = 50
Part = TypeVar("Part")
_MOST_COUNTED = 999
_shared: ContextVar[dict[Hashable, Any]] = ContextVar("interlock_shared")


@dataclass(frozen=True)
class Live:
    """The part of a page that the socket renders again. `cards` are the reviews on show: they
    stay there once somebody else decides them, so that nothing moves and no draft is lost.
    `place` is how far a run's timeline has got. A change to one of `runs` renders it again, and
    so does the clock if it `ticks`."""

    template: str
    context: dict[str, Any]
    cards: list[UUID] = field(default_factory=list)
    place: timeline.Place | None = None
    runs: list[UUID] = field(default_factory=list)
    ticks: bool = False


def signed_in(
    view: Callable[Concatenate[HttpRequest, Person, Route], HttpResponseBase],
) -> Callable[Concatenate[HttpRequest, Route], HttpResponseBase]:
    """Hands the view the person who is signed in, and carries out each of their forms once."""

    @repeats.sent_once
    @functools.wraps(view)
    def checked(
        request: HttpRequest, /, *args: Route.args, **kwargs: Route.kwargs
    ) -> HttpResponseBase:
        if not isinstance(request.user, Person):
            if request.method == "POST":
                raise SignedOut("Your session has ended. Sign in in another tab, then try again.")
            return redirect_to_login(request.get_full_path())
        access.require_entry(request.user)
        _require_own_page(request, request.user)
        with timezone.override(request.user.time_zone):
            response = view(request, request.user, *args, **kwargs)
        add_never_cache_headers(response)
        return response

    return checked


def _require_own_page(request: HttpRequest, person: Person) -> None:
    """A tab that names one person must not act as the next one who signs in to that browser."""
    if request.POST.get("shown_to") not in (None, str(person.pk)):
        raise Conflict(
            f"This browser is now signed in as {person.username}, so nothing was done. "
            "Reload the page."
        )


@contextmanager
def sharing() -> Iterator[None]:
    """Around the rendering of several pages for people who all see the same."""
    token = _shared.set({})
    try:
        yield
    finally:
        _shared.reset(token)


def once(key: Hashable, make: Callable[[], Part]) -> Part:
    made: dict[Hashable, Any] = _shared.get({})
    part: Part = made[key] if key in made else made.setdefault(key, make())
    return part


def _count(rows: QuerySet[Any]) -> int | str:
    count = rows[: _MOST_COUNTED + 1].count()
    return count if count <= _MOST_COUNTED else f"{_MOST_COUNTED}+"


def navigation(person: Person) -> dict[str, Any]:
    has_inbox = access.has_inbox(person)
    return {
        "person": person,
        "has_inbox": has_inbox,
        "inbox_count": _count(review_list.inbox(person)) if has_inbox else 0,
        "newest": review_list.inbox(person)
        .defer("args", "value", "schema")
        .order_by("created_at")
        .last(),
        "may_audit": access.may_audit(person),
        "may_read_rules": access.may_read_rules(person),
        "may_erase": access.may_erase(person),
        "may_operate": access.may_operate(person),
        "may_manage": access.may_manage(person),
        "may_see_workers": access.may_see_workers(person),
        "failing_count": delivery_list.trouble_count(person),
        "stops": agents.stops(),
        "disk_is_full": disk.is_full(),
        **starting(person),
    }


def starting(person: Person) -> dict[str, Any]:
    """A template calls `hosted_agents` only where it would offer to start one."""
    return {"may_start": access.may_start(person), "hosted_agents": agents.offered}


def show(
    request: HttpRequest,
    person: Person,
    template: str,
    context: dict[str, Any],
    *,
    socket: Mapping[str, str] | None = None,
    status: int = 200,
) -> HttpResponse:
    """`socket` is the query that lets the websocket render this page's live region."""
    shared = navigation(person) | {"socket_query": urlencode(socket or {})}
    return render(request, template, shared | context, status=status)


def show_again(
    request: HttpRequest, person: Person, template: str, context: dict[str, Any], why: Outdated
) -> HttpResponse:
    """A confirmation as it stands now. htmx swaps in the page's element `confirmation`."""
    notice = {"outdated": why.message, "changed": list(why.fields)}
    response = show(request, person, template, context | notice, status=why.status)
    response["Interlock-Shown-Again"] = "true"
    response["HX-Retarget"] = response["HX-Reselect"] = "#confirmation"
    response["HX-Reswap"] = "outerHTML"
    return response


def go(request: HttpRequest, url: str) -> HttpResponse:
    return HttpResponseClientRedirect(url) if is_htmx(request) else HttpResponseRedirect(url)


def is_htmx(request: HttpRequest) -> bool:
    return bool(getattr(request, "htmx", False))


def ids_in(params: Mapping[str, str], name: str) -> list[UUID]:
    try:
        return [UUID(part.strip()) for part in params.get(name, "").split(",") if part.strip()]
    except ValueError:
        problem = "This is not an id. Paste the whole id, such as the end of a run's address."
        raise Invalid.at({name: problem}) from None


def id_in(params: Mapping[str, str], name: str) -> UUID | None:
    return next(iter(ids_in(params, name)), None)


def filters_in(params: Mapping[str, str], *names: str) -> dict[str, str]:
    typed = {name: params.get(name, "").replace("\0", "").strip() for name in names}
    return {name: value for name, value in typed.items() if value}


def pager(filters: dict[str, str], cursor: str | None, next_cursor: str | None) -> dict[str, str]:
    return {
        "first": f"?{urlencode(filters)}" if cursor else "",
        "next": f"?{urlencode(filters | {'cursor': next_cursor})}" if next_cursor else "",
    }
