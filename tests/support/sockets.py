"""A signed-in session, and its websocket."""

import re

from websockets.sync.client import connect


def post(session, path, **fields):
    token = re.search(r'csrfmiddlewaretoken" value="(\w+)', session.get(path).text)[1]
    assert session.post(path, data={"csrfmiddlewaretoken": token, **fields}).status_code == 302


def cookie_of(session):
    return "; ".join(f"{name}={value}" for name, value in session.cookies.items())


def socket(console, session, query="page=inbox", origin=None):
    return connect(
        f"ws://127.0.0.1:{console.port}/ws?{query}",
        origin=origin or console.url,
        additional_headers={"Cookie": cookie_of(session)},
        proxy=None,
    )
