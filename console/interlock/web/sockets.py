"""The websocket only pushes. It renders a page's live region as the page's own view does."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest
from django.http.request import split_domain_port, validate_host
from django.template.loader import render_to_string
from django.utils import timezone

from interlock import access, hub
from interlock.models import Person
from interlock.protocol.errors import Forbidden, Refusal, SignedOut
from interlock.web import inbox, notifications, operating, pages, runs, unknown

logger = logging.getLogger(__name__)

_PAGES: dict[str, Callable[[Person, Mapping[str, str]], pages.Live]] = {
    "inbox": inbox.live,
    "notifications": notifications.live,
    "runs": runs.live_list,
    "run": runs.live_run,
    "unknown": unknown.live,
    "workers": operating.live_workers,
}
# Heartbeats and the time budget move without any hint.
_TICKING: dict[str | None, float] = {"workers": 2, "runs": 5, "notifications": 2}
# A burst of hints becomes one push.
_PAUSE_SECONDS = 0.1
# The browser reconnects after this one. A refusal closes with 4000 plus its HTTP status.
_TRY_AGAIN = 4503


class PageSocket(AsyncWebsocketConsumer):  # type: ignore[misc]
    # The hub subscribes for all sockets, so that a socket also opens while Redis is down.
    channel_layer_alias = "none"

    def __init__(self) -> None:
        super().__init__()
        self.params: dict[str, str] = {}
        self.person_id: int | None = None
        self.roles: set[str] = set()
        self.stale = asyncio.Event()
        self.pusher: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        if self.scope["path"] != "/ws" or not self._from_own_page():
            await self.close()
            return
        self.params = dict(parse_qsl(self.scope["query_string"].decode(errors="replace")))
        await self.accept()
        hub.join(self._hear)
        self.pusher = asyncio.create_task(self._push())

    async def disconnect(self, code: int) -> None:
        hub.leave(self._hear)
        if self.pusher:
            self.pusher.cancel()

    def _from_own_page(self) -> bool:
        """Cookies ignore ports, so the origin must match the host exactly, port included."""
        headers = {name: value.decode("latin-1") for name, value in self.scope["headers"]}
        host = headers.get(b"host", "").lower()
        known = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
        try:
            return known and urlsplit(headers.get(b"origin", "")).netloc.lower() == host
        except ValueError:
            return False

    def _hear(self, hint: hub.Hint) -> None:
        page = self.params.get("page")
        match hint["type"]:
            case "person.changed":
                concerns_us = self.person_id in (None, hint["person_id"])
            case "run.changed":
                own_run = page == "run" and hint["run_id"] == self.params.get("run")
                concerns_us = hint["inbox"] or own_run or page == "runs"
            case other:
                concerns_us = other == "anything"
        if concerns_us:
            self.stale.set()

    async def _push(self) -> None:
        sent = ""
        try:
            while True:
                self.stale.clear()
                html = await database_sync_to_async(self._render)()
                if html != sent:
                    await self.send(text_data=html)
                    sent = html
                await asyncio.sleep(_PAUSE_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.stale.wait(), _TICKING.get(self.params.get("page")))
        except Refusal as refusal:
            await self.close(4000 + refusal.status)
        except Exception:
            logger.exception("A page could not be pushed")
            await self.close(_TRY_AGAIN)

    def _render(self) -> str:
        person = self._person()
        context = pages.navigation(person)
        if build := _PAGES.get(self.params.get("page", "")):
            region = build(person, self.params)
            # A push leaves the forms of a card that is on show alone, so it need not carry them.
            context["on_show"] = pages.ids_in(self.params, "review")
            self.params["review"] = ",".join(map(str, region.cards))
            context |= region.context | {"live_template": region.template}
        with timezone.override(person.time_zone):
            return render_to_string("push.html", context)

    def _person(self) -> Person:
        """Read afresh for every push, so that nothing is sent after a sign-out or a lost role."""
        request = HttpRequest()
        request.session = SessionStore(self.scope["cookies"].get(settings.SESSION_COOKIE_NAME))
        person = get_user(request)
        if not isinstance(person, Person):
            raise SignedOut("Signed out.")
        if not self.roles.issubset(person.roles):
            raise Forbidden("A role was taken away.")
        access.require_entry(person)
        self.person_id, self.roles = person.pk, set(person.roles)
        return person
