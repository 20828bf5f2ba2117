"""Refusals that would disturb a shared console."""

import asyncio
import uuid

import httpx
import psycopg
from django.db import OperationalError

from interlock.accounts import directory
from interlock.gateway import door
from tests.support.gateway import request

CANCEL = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}


def post(message, token):
    async def send():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(door.serve)) as http:
            headers = {"authorization": f"Bearer {token}"}
            return await http.post("http://localhost/mcp/desk", json=message, headers=headers)

    return asyncio.run(send())


def test_a_caller_that_is_too_fast_may_still_cancel(settings, monkeypatch):
    monkeypatch.setattr(directory, "find_token", lambda secret: None)
    settings.RATE_LIMIT, token = 1 / 3600, f"ilk_{uuid.uuid4().hex}"
    answer = post(request("ping", id="a"), token)
    assert (answer.status_code, answer.json()["id"]) == (429, "a")
    assert answer.headers["retry-after"] == "1"
    assert post(CANCEL, token).status_code == 401


def test_an_outage_is_named(monkeypatch):
    def find_token(secret):
        raise OperationalError from psycopg.errors.AdminShutdown()

    monkeypatch.setattr(directory, "find_token", find_token)
    answer = post(request("ping"), "ilk_any")
    assert answer.status_code == 503
    assert "database is not answering" in answer.json()["error"]["message"]
