"""Reads the `[[notify]]` entries. No mistake repeats a value, which may be a pasted secret."""

import re
from typing import Any
from urllib.parse import urlsplit

from interlock.policy import tables
from interlock.policy.tables import Mistake, Settings
from interlock.protocol.notices import AUDIT, ENDINGS, USUAL_EVENTS, Channel, Destination, Event

VARIABLE = re.compile(r"INTERLOCK_NOTIFY_[A-Z0-9_]+")
ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w-]+(\.[\w-]+)*", re.ASCII)
_DECIDERS = "deciders"


def read(value: Any) -> list[Destination]:
    found = tables.entries(value, "notify", _READERS, required=())
    return [_destination(index, given) for index, given in enumerate(found)]


def is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and has_host and text.isprintable() and " " not in text


def _destination(index: int, given: Settings) -> Destination:
    place = ("notify", index)
    channels = [channel for channel in Channel if channel in given]
    if len(channels) != 1:
        raise Mistake(place, "It needs exactly one of 'email', 'apprise' and 'webhook'.")
    [channel] = channels
    if channel == Channel.WEBHOOK and "secret" not in given:
        raise Mistake(place, "A webhook needs a 'secret' to sign with.")
    if channel != Channel.WEBHOOK and "secret" in given:
        raise Mistake((*place, "secret"), "This goes only with a webhook.")
    if "group" in given and {*ENDINGS, Event.OUTCOME_UNKNOWN} & {*given.get("event", [])}:
        problem = "Runs and unknown outcomes have no group. Give them an entry of their own."
        raise Mistake((*place, "group"), problem)
    if AUDIT in given.get("event", []):
        _check_feed(place, channel, given)
    if given.get("email") == []:
        # Only the one who is handed a card gets that mail.
        given = {
            "event": [each.value for each in (*USUAL_EVENTS, Event.REVIEW_HANDED_OVER)]
        } | given
    return Destination(
        name=given["name"],
        channel=channel,
        addresses=given.get("email", []),
        url=given.get("apprise") or given.get("webhook", ""),
        secret=given.get("secret", ""),
        **{f"{key}s": given[key] for key in ("event", "agent", "group") if key in given},
    )


def _check_feed(place: tuple[str, int], channel: Channel, given: Settings) -> None:
    if channel != Channel.WEBHOOK:
        raise Mistake((*place, "event"), "Only a webhook can get the audit trail.")
    for key in ("agent", "group"):
        if key in given:
            problem = "The audit trail is sent whole, since a part of it could not be verified."
            raise Mistake((*place, key), problem)


def _addresses(given: Any) -> list[str]:
    if given == _DECIDERS:
        return []
    addresses = tables.patterns(given)
    if not all(map(ADDRESS.fullmatch, addresses)):
        raise ValueError(f'Write "{_DECIDERS}", or addresses such as ["ops@example.com"].')
    return list(dict.fromkeys(addresses))


def _variable(given: Any) -> str:
    if not (isinstance(given, str) and VARIABLE.fullmatch(given)):
        raise ValueError(
            "This is a secret, and agents can read this file. Write the name of a variable that "
            'holds it, such as "INTERLOCK_NOTIFY_TEAM". It must start with INTERLOCK_NOTIFY_.'
        )
    return given


def _webhook(given: Any) -> str:
    text = tables.words(given)
    if is_web_address(text):
        return _variable(text) if "@" in urlsplit(text).netloc else text
    if not VARIABLE.fullmatch(text):
        raise ValueError("Write an https:// address, or a variable that starts INTERLOCK_NOTIFY_.")
    return text


def _events(given: Any) -> list[str]:
    known, names = [*(event.value for event in Event), AUDIT], tables.patterns(given)
    for name in names:
        if name not in known:
            raise ValueError(f"There is no such event. {tables.suggestion(name, known)}")
    return names


_READERS: tables.Readers = {
    "email": _addresses,
    "apprise": _variable,
    "webhook": _webhook,
    "secret": _variable,
    "event": _events,
    "agent": tables.patterns,
    "group": tables.patterns,
}
