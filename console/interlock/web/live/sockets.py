"""The websocket only pushes. It says when its page is stale, and `pushing` renders it."""

import asyncio
from urllib.parse import parse_qsl, urlsplit

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.http.request import split_domain_port, validate_host

from interlock.serving import hub, outflow
from interlock.web.live import pushing

# Heartbeats, the time budget, schedules, grants and a check of the audit chain move without a hint.
_TICKING: dict[str | None, float] = {
    "workers": 2,
    "runs": 5,
    "grants": 5,
    "notifications": 2,
    "schedules": 2,
    "schedule": 2,
    "verifying": 1,
}


class PageSocket(AsyncWebsocketConsumer):  # type: ignore[misc]
    # The hub subscribes for all sockets, so that a socket also opens while Redis is down.
    channel_layer_alias = "none"

    def __init__(self) -> None:
        super().__init__()
        self.page: pushing.Page | None = None
        self.timer: asyncio.TimerHandle | None = None

    async def connect(self) -> None:
        if self.scope["path"] != "/ws" or not self._from_own_page():
            await self.close()
            return
        self.page = pushing.Page(
            params=dict(parse_qsl(self.scope["query_string"].decode(errors="replace"))),
            session_key=self.scope["cookies"].get(settings.SESSION_COOKIE_NAME, ""),
            send=self._push,
            close=self.close,
        )
        await self.accept()
        hub.join(self._hear)
        self._tick(self.page)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        """A page can say that it lacks a part which a push left out, or that one of the cards
        on show has a draft."""
        if self.page is None or text_data is None:
            return
        word, _, review = text_data.partition(" ")
        if word == "again":
            self.page.wants_all = True
            pushing.refresh(self.page)
        elif word == "draft" and review in self.page.params.get("review", "").split(","):
            self.page.drafts |= {review}

    async def disconnect(self, code: int) -> None:
        hub.leave(self._hear)
        if self.timer:
            self.timer.cancel()
        if self.page:
            self.page.is_open = False

    async def _push(self, html: str) -> None:
        await self.send(html)
        # The connection keeps it now, out of memory.
        del html
        await outflow.taken(self.scope)

    def _tick(self, page: pushing.Page) -> None:
        pushing.refresh(page)
        if seconds := _TICKING.get(page.params.get("page")):
            # On the same beat as the other sockets, so that they can share a rendering.
            loop = asyncio.get_running_loop()
            self.timer = loop.call_at(
                (loop.time() + 0.1) // seconds * seconds + seconds, self._tick, page
            )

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
        assert self.page is not None
        params, person = self.page.params, self.page.person
        match hint["type"]:
            case "person.changed":
                concerns_us = person is None or person.pk == hint["person_id"]
            case "run.changed":
                concerns_us = (
                    hint["inbox"]
                    or params.get("page") in ("runs", "blocked", "grants", "results")
                    or hint["run_id"] in (params.get("run"), *self.page.runs)
                    or ("thread" in hint and hint["thread"] == params.get("thread"))
                )
            case other:
                concerns_us = other == "anything"
        if concerns_us:
            pushing.refresh(self.page)
