"""Open pages without a browser or a console, and what they cost."""

import re

import pytest
from asgiref.sync import async_to_sync
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from interlock.web.live import pushing


class Tab:
    """A page that has loaded, and its socket."""

    def __init__(self, person, run_id=None, path="/", **params):
        self.client = Client()
        self.client.force_login(person)
        self.html = self.client.get(f"/runs/{run_id}" if run_id else path).text
        self.params = {"page": "run", "run": str(run_id)} if run_id else params
        self.mark = self._mark_in(self.html) or ""
        self.connect()

    def connect(self):
        params, key = self.params | {"timeline": self.mark}, self.client.session.session_key
        self.socket = pushing.Page(params=params, session_key=key, send=None, close=None)

    def push(self):
        [group] = pushing._alike([self.socket]).values()
        pushing._render(group)
        self.mark = self._mark_in(self.socket.outcome) or self.mark
        return self.socket.outcome

    def _mark_in(self, html):
        return "".join(re.findall(r'data-mark="([^"]+)"', html))


def count_queries(act):
    """Those that are built once do not pass through Django's cursor."""
    with CaptureQueriesContext(connection) as captured, pytest.MonkeyPatch.context() as patch:
        queued, queue = [], connection.queue
        patch.setattr(connection, "queue", lambda *args: (queued.append(args), queue(*args))[1])
        act()
    return len(captured), len(queued)


def whole(client, address):
    async def read(answer):
        return b"".join([chunk async for chunk in answer]).decode()

    answer = client.get(address)
    assert answer["Content-Type"] == "text/plain; charset=utf-8"
    return async_to_sync(read)(answer)
