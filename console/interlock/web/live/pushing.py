"""Renders stale pages' live regions as their own views do, once for all who would see the same.

Each page is sent only the parts that it does not have. It is not rendered again until its browser
has taken the last push.
"""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from channels.db import database_sync_to_async
from django.contrib.auth import get_user
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.utils import timezone

from interlock.accounts import access
from interlock.governance.reviews import review_list
from interlock.models import Person
from interlock.protocol import values
from interlock.protocol.errors import Forbidden, Refusal, SignedOut
from interlock.protocol.states import Role
from interlock.runs import timeline
from interlock.web import pages
from interlock.web.presenters import parts
from interlock.web.views import (
    audit,
    blocks,
    bulk,
    conversations,
    grants,
    inbox,
    notifications,
    operating,
    run_table,
    runs,
    schedules,
    unknown,
)

logger = logging.getLogger(__name__)

PAGES: dict[str, Callable[[Person, Mapping[str, str]], pages.Live]] = {
    "inbox": inbox.live,
    "runs": run_table.live_list,
    "run": runs.live_run,
    "blocked": blocks.live,
    "conversation": conversations.live,
    "schedules": schedules.live_list,
    "schedule": schedules.live_schedule,
    "grants": grants.live,
    "unknown": unknown.live,
    "workers": operating.live_workers,
    "notifications": notifications.live,
    "results": bulk.live_results,
    "verifying": audit.live_chain,
}
# A burst of hints becomes one push.
_PAUSE_SECONDS = 0.1
_TICK_SECONDS = 2
# The browser reconnects after this one. A refusal closes with 4000 plus its HTTP status.
_TRY_AGAIN = 4503


@dataclass(kw_only=True, eq=False)
class Page:
    params: dict[str, str]
    session_key: str
    send: Callable[[str], Awaitable[None]]
    close: Callable[[int], Awaitable[None]]
    is_open: bool = True
    is_busy: bool = False
    is_stale: bool = False
    person: Person | None = None
    # The session and what it is bound to, as they were when Django last accepted the two.
    accepted: tuple[str | None, str, int] | None = None
    # The digests of the parts that it has, and how far its timeline has got.
    known: frozenset[str] = frozenset()
    place: timeline.Place | None = None
    # The ids of the runs that it shows, beside the one that its parameters name.
    runs: frozenset[str] = frozenset()
    # The ids of the cards in which a draft was begun since it connected.
    drafts: frozenset[str] = frozenset()
    # What it shows changes with the clock.
    ticks: bool = False
    next_tick: asyncio.TimerHandle | None = None
    # It has found that it lacks a part.
    wants_all: bool = False
    # What to send, or the code to close with.
    outcome: str | int = field(default="", repr=False)


_due: list[Page] = []
_tasks: set[asyncio.Task[None]] = set()


def refresh(page: Page) -> None:
    page.is_stale = True
    if page.is_open and not page.is_busy:
        page.is_busy = True
        _due.append(page)
        if len(_due) == 1:
            # It starts once this hint has reached every socket.
            task = asyncio.create_task(_round())
            _tasks.add(task)
            task.add_done_callback(_tasks.discard)


async def _round() -> None:
    due, _due[:] = list(_due), []
    for page in due:
        page.is_stale, page.outcome = False, _TRY_AGAIN
        if page.wants_all:
            page.wants_all, page.known = False, frozenset()
    try:
        groups = await database_sync_to_async(_alike, thread_sensitive=False)(due)
    except Exception:
        logger.exception("Pages could not be pushed")
        groups = {}
    placed = {page for group in groups.values() for page in group}
    refused = _deliver([page for page in due if page not in placed])
    await asyncio.gather(refused, *map(_push, groups.values()))


async def _push(group: list[Page]) -> None:
    try:
        await database_sync_to_async(_render, thread_sensitive=False)(group)
    except Exception:
        logger.exception("A page could not be pushed")
    await _deliver(group)


async def _deliver(group: list[Page]) -> None:
    """Side by side, so that a browser that does not read holds up no other."""
    await asyncio.gather(*map(_deliver_to, group))


async def _deliver_to(page: Page) -> None:
    # Its browser may have left meanwhile.
    with suppress(Exception):
        if isinstance(page.outcome, int):
            page.is_open = False
            await page.close(page.outcome)
        elif page.is_open and page.outcome:
            sending, page.outcome = page.send(page.outcome), ""
            await sending
    await asyncio.sleep(_PAUSE_SECONDS)
    page.is_busy = False
    if page.next_tick:
        page.next_tick.cancel()
    if page.is_stale:
        refresh(page)
    elif page.ticks:
        page.next_tick = asyncio.get_running_loop().call_later(_TICK_SECONDS, refresh, page)


def _alike(due: list[Page]) -> dict[Hashable, list[Page]]:
    """Sessions and people are read afresh, so nothing is sent after a sign-out or a lost role."""
    keys = {values.storable(page.session_key) for page in due}
    live = Session.objects.filter(session_key__in=keys, expire_date__gt=timezone.now())
    sessions = dict(live.values_list("session_key", "session_data"))
    people = Person.objects.in_bulk({page.person.pk for page in due if page.person})
    involved = review_list.people_involved()
    groups: dict[Hashable, list[Page]] = {}
    for page in due:
        try:
            known = people.get(page.person.pk) if page.person else None
            person = page.person = _checked(page, sessions.get(page.session_key), known)
        except Refusal as refusal:
            page.outcome = 4000 + refusal.status
            continue
        is_personal = (
            person.pk in involved
            or page.params.get("page") in ("run", "conversation", "results", "schedule", "grants")
            or not access.holds(person, Role.REVIEWER, Role.OPERATOR, Role.AUDITOR)
        )
        view = (tuple(person.roles), tuple(person.groups), person.time_zone)
        groups.setdefault((view, is_personal and person.pk), []).append(page)
    return groups


def _checked(page: Page, session: str | None, known: Person | None) -> Person:
    person: object = known
    if known is None or not known.is_active or page.accepted != _binding(session, known):
        request = HttpRequest()
        request.session = SessionStore(page.session_key or None)
        person = get_user(request)
    if not isinstance(person, Person):
        raise SignedOut("Signed out.")
    page.accepted = _binding(session, person) if session else None
    if page.person and not set(page.person.roles).issubset(person.roles):
        raise Forbidden("A role was taken away.")
    access.require_entry(person)
    return person


def _binding(session: str | None, person: Person) -> tuple[str | None, str, int]:
    return session, person.password, person.session_epoch


def _render(group: list[Page]) -> None:
    person = group[0].person
    assert person is not None
    same: dict[Hashable, list[Page]] = {}
    for page in group:
        same.setdefault(frozenset(page.params.items()), []).append(page)
    with timezone.override(person.time_zone), pages.sharing():
        navigation = pages.navigation(person)
        for each in same.values():
            try:
                _render_alike(each, person, navigation)
            except Refusal as refusal:
                for page in each:
                    page.outcome = 4000 + refusal.status


def _render_alike(same: list[Page], person: Person, navigation: dict[str, Any]) -> None:
    """Their parameters are the same, and those include the mark of a timeline's place."""
    params, context, place = dict(same[0].params), dict(navigation), same[0].place
    if build := PAGES.get(params.get("page", "")):
        if build is conversations.live:
            known = frozenset.intersection(*(page.known for page in same))
            drafts = [params.get("drafts", ""), *(each for page in same for each in page.drafts)]
            region = conversations.live(person, params | {"drafts": ",".join(drafts)}, known)
        else:
            region = runs.live_run(person, params, place) if place else build(person, params)
        # A push leaves the forms of a card on show alone, so it need not carry them.
        context["on_show"] = pages.ids_in(params, "review")
        params["review"] = ",".join(map(str, region.cards))
        if place := region.place:
            params["timeline"] = place.mark
        context |= region.context | {"live_template": region.template}
        shown = frozenset(map(str, region.runs))
        for page in same:
            # It has not listened for a run that is new to it, which may have changed meanwhile.
            if shown - page.runs:
                page.is_stale = True
            page.runs, page.ticks = shown, region.ticks
    html = render_to_string("push.html", context)
    digests, changes = parts.digests_in(html), functools.cache(parts.without)
    for page in same:
        page.outcome = changes(page.known, html)
        page.params, page.known, page.place = params, digests, place
