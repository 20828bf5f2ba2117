"""The websocket only pushes. It says when its page is stale, and `pushing` renders it."""

import asyncio
from urllib.parse import parse_qsl, urlsplit

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.http.request import split_domain_port, validate_host

from interlock.serving import hub
from interlock.web.live import pushing

# Heartbeats, the time budget and schedules move without any hint.
_TICKING: dict[str | None, float] = {
    "workers": 2,
    "runs": 5,
    "notifications": 2,
    "schedules": 2,
    "schedule": 2,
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
            send=lambda html: self.send(text_data=html),
            close=self.close,
        )
        await self.accept()
        hub.join(self._hear)
        self._tick(self.page)

    async def disconnect(self, code: int) -> None:
        hub.leave(self._hear)
        if self.timer:
            self.timer.cancel()
        if self.page:
            self.page.is_open = False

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
                own_run = params.get("page") == "run" and hint["run_id"] == params.get("run")
                concerns_us = hint["inbox"] or own_run or params.get("page") in ("runs", "results")
            case other:
                concerns_us = other == "anything"
        if concerns_us:
            pushing.refresh(self.page)
