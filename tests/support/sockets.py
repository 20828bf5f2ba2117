"""A signed-in session, and its websocket."""

import re

from websockets.sync.client import connect


def post(session, path, **fields):
    token = re.search(r'csrfmiddlewaretoken" value="(\w+)', session.get(path).text)[1]
    assert session.post(path, data={"csrfmiddlewaretoken": token, **fields}).status_code == 302


def socket(console, session, query="page=inbox", origin=None):
    cookies = "; ".join(f"{name}={value}" for name, value in session.cookies.items())
    return connect(
        f"ws://127.0.0.1:{console.port}/ws?{query}",
        origin=origin or console.url,
        additional_headers={"Cookie": cookies},
        proxy=None,
    )
