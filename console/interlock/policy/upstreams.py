"""Reads the `[mcp.NAME]` entries. No mistake repeats a value, which may be a pasted secret."""

import re
from typing import Any
from urllib.parse import urlsplit

from interlock.policy import tables
from interlock.policy.destinations import is_web_address
from interlock.policy.tables import Mistake
from interlock.protocol.upstreams import SECRET, Upstream

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_HEADER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
_OF_A_SECRET = re.compile(
    r"(^|[-_])(authorization|cookie|(api)?key|password|secret|token)$", re.IGNORECASE
)
_HOW_TO_HIDE = (
    'Put it in a variable of the worker, and write "${INTERLOCK_MCP_NAME}" in its place. '
    "The variable's name must start with INTERLOCK_MCP_."
)
_LONGEST_HOLD = 3600


def read(value: Any) -> dict[str, Upstream]:
    return {name: _upstream(name, entry) for name, entry in tables.table(value, ("mcp",)).items()}


def _upstream(name: str, entry: Any) -> Upstream:
    place = ("mcp", name)
    if not _NAME.fullmatch(name):
        raise Mistake(
            place, "The name is part of an address. Use up to 64 letters, digits, - or _."
        )
    given = tables.settings(entry, place, _READERS)
    if ("command" in given) == ("url" in given):
        raise Mistake(place, "It needs exactly one of 'command' and 'url'.")
    for key, partner in ("env", "command"), ("headers", "url"):
        if key in given and partner not in given:
            raise Mistake((*place, key), f"This goes only with a {partner!r}.")
    if "services" not in given:
        raise Mistake(place, 'It needs the services that may use it, as in services = ["billing"].')
    return Upstream(name=name, **given)


def _command(given: Any) -> list[str]:
    is_list = isinstance(given, list) and all(isinstance(word, str) for word in given)
    if not (is_list and given and given[0]) or "\0" in "".join(given):
        raise ValueError('Write a list of words, such as ["python", "server.py"].')
    if any(map(SECRET.search, given)):
        raise ValueError("Other programs can read a command line. Pass secrets in 'env'.")
    return list(given)


def _url(given: Any) -> str:
    text = _with_secrets(tables.words(given))
    if SECRET.fullmatch(text):
        return text
    if not is_web_address(SECRET.sub("1", text)):
        raise ValueError("Write an address that starts with https:// or http://.")
    if (password := urlsplit(text).password) and not SECRET.fullmatch(password):
        raise ValueError(f"The address has a password, and this file is stored. {_HOW_TO_HIDE}")
    return text


def _with_secrets(text: str) -> str:
    if "${" in SECRET.sub("", text):
        raise ValueError(f"Only a secret can be filled in. {_HOW_TO_HIDE}")
    return text


def _texts(given: Any, names: re.Pattern[str], example: str) -> dict[str, str]:
    if not isinstance(given, dict):
        raise ValueError(f"Write a table, such as {example}.")
    for name, text in given.items():
        if not (names.fullmatch(name) and isinstance(text, str) and text.isprintable()):
            raise ValueError(f"Write plain names, each with one line of text, such as {example}.")
        if _OF_A_SECRET.search(name) and not SECRET.search(text):
            raise ValueError(f"{name} looks like a secret, and this file is stored. {_HOW_TO_HIDE}")
        _with_secrets(text)
    return dict(given)


def _hold(given: Any) -> float:
    if (seconds := tables.duration(given)) > _LONGEST_HOLD:
        raise ValueError("This is over an hour. A caller that needs longer can ask again.")
    return seconds


_READERS: tables.Readers = {
    "command": _command,
    "env": lambda given: _texts(given, _VARIABLE, '{ API_KEY = "${INTERLOCK_MCP_BANK}" }'),
    "url": _url,
    "headers": lambda given: _texts(
        given, _HEADER, '{ Authorization = "Bearer ${INTERLOCK_MCP_BANK}" }'
    ),
    "services": tables.patterns,
    "hold": _hold,
    "trust_read_only_hint": tables.switch,
}
