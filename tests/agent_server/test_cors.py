import asyncio

import httpx
import pytest

from interlock.conf import variables
from interlock.protocol.errors import SetupError
from interlock.web.middleware.token_routes import LeanHandler

CHAT = "http://localhost:3000"
ASKS = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}


def ask(method, path, origin=CHAT, headers=None, **request):
    async def send():
        transport = httpx.ASGITransport(LeanHandler())
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            sent = {"Origin": origin} | (headers or {})
            return await http.request(method, path, headers=sent, **request)

    return asyncio.run(send())


@pytest.fixture
def named(settings):
    settings.CORS_ALLOWED_ORIGINS = [CHAT]


def test_no_origin_is_allowed_by_default():
    assert (
        "access-control-allow-origin"
        not in ask("OPTIONS", "/langgraph/threads", CHAT, ASKS).headers
    )


def test_a_named_origin_may_send_a_token_but_no_cookie(named):
    answer = ask("OPTIONS", "/langgraph/threads", CHAT, ASKS)
    assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (200, CHAT)
    assert "x-api-key" in answer.headers["access-control-allow-headers"]
    assert "access-control-allow-credentials" not in answer.headers


@pytest.mark.parametrize(
    ("path", "origin"),
    [
        ("/langgraph/threads", "http://localhost:3001"),
        ("/langgraph/threads", "https://localhost:3000"),
        ("/langgraph/threads", "null"),
        ("/api/v1/runs", CHAT),
    ],
)
def test_other_origins_and_other_routes_are_not_allowed(named, path, origin):
    assert "access-control-allow-origin" not in ask("OPTIONS", path, origin, ASKS).headers


@pytest.mark.parametrize(("size", "status"), [(2, 401), (2_000_000, 413)])
def test_a_page_can_read_an_error(named, size, status):
    answer = ask("POST", "/langgraph/threads", content=b" " * size)
    assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (status, CHAT)
    exposed = answer.headers["access-control-expose-headers"].split(", ")
    assert {"Content-Location", "Location"} <= set(exposed)


def test_origins_are_read_as_a_browser_writes_them(monkeypatch):
    given = "https://Chat.Example.com:443/, http://localhost:3000 http://[::1]:80"
    monkeypatch.setenv("INTERLOCK_CORS_ORIGINS", given)
    assert variables.cors_origins() == ["https://chat.example.com", CHAT, "http://[::1]"]


@pytest.mark.parametrize(
    "given",
    ["*", "null", "localhost:3000", "https://*.example.com", "http://a/chat", "http://a:99999"],
)
def test_what_is_no_origin_is_refused(monkeypatch, given):
    monkeypatch.setenv("INTERLOCK_CORS_ORIGINS", given)
    with pytest.raises(SetupError, match=r"INTERLOCK_CORS_ORIGINS has .* not an origin"):
        variables.cors_origins()
