"""The commands for scripts are clients of the API, so each acts as the owner of a token."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from interlock.conf import variables
from interlock.conf.project import files
from interlock.protocol import origins, values
from interlock.protocol.errors import Forbidden, Invalid, Refusal, SetupError
from interlock.protocol.values import Json

_READS_WHEN_LIMITED = 30


class Unreachable(SetupError):
    pass


class Client:
    def __init__(self, options: Namespace) -> None:
        given = options.url or variables.text("URL")
        self.url = (given or files.text(variables.address_file()) or "").strip().rstrip("/")
        if not self.url.startswith(("http://", "https://")):
            raise SetupError(
                "Say where the console is: pass --url or set INTERLOCK_URL, such as "
                "https://interlock.example.com, or run this beside `interlock up`."
            )
        token = variables.text("TOKEN")
        if not (token and token.isascii() and token.isprintable()):
            raise SetupError("Set INTERLOCK_TOKEN. `interlock token create NAME` makes one.")
        headers = {"x-api-key": token, "user-agent": origins.CLI_USER_AGENT}
        # No proxy stands between two processes of one machine.
        self._http = httpx.Client(headers=headers, timeout=30, trust_env=bool(given))

    def get(self, path: str, **query: Any) -> Json:
        return self._send("GET", path, params={k: v for k, v in query.items() if v is not None})

    def post(self, path: str, body: Json, key: str | None = None) -> Json:
        headers = {"content-type": b"application/json"}
        if key is not None:
            headers["idempotency-key"] = key.encode(errors="replace")
        return self._send("POST", path, content=json.dumps(body), headers=headers)

    def every(self, path: str, **query: Any) -> Iterator[Json]:
        page: Json = {"next_cursor": None}
        while True:
            page = self.get(path, cursor=page["next_cursor"], **query)
            yield from page["items"]
            if not page["next_cursor"]:
                return

    def _ask(self, method: str, path: str, **request: Any) -> httpx.Response:
        """A read that is over the rate limit waits: its failure would look like the run's."""
        for _ in range(_READS_WHEN_LIMITED):
            answer = self._http.request(method, f"{self.url}/api/v1/{path}", **request)
            if (method, answer.status_code) != ("GET", 429):
                break
            time.sleep(1)
        return answer

    def _send(self, method: str, path: str, **request: Any) -> Json:
        try:
            answer = self._ask(method, path, **request)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unreachable(f"No answer from {self.url}: {error}") from None
        try:
            body = answer.json()
            detail = "" if answer.is_success else body["detail"]
        except (ValueError, KeyError, TypeError):
            body, detail = None, f"{self.url} answered {answer.status_code}, and not as Interlock."
        if detail and answer.status_code == 403:
            raise Forbidden(detail)
        if detail:
            raise (Unreachable if answer.is_server_error else Refusal)(detail)
        return body


def json_in(flag: str, given: str) -> Json:
    """JSON itself, @FILE, or - for standard input."""
    text: str | bytes | None = given
    if given == "-":
        text = sys.stdin.buffer.read()
    elif given.startswith("@"):
        text = files.text(Path(given[1:]))
    if text is None:
        raise SetupError(f"{flag}: there is no file {given[1:]}.")
    try:
        return values.parse(text)
    except Invalid as error:
        raise Invalid(f"{flag}: {error}") from None
