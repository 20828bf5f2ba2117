"""A call's arguments, or a question, in one line for a list."""

import json
import unicodedata

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from interlock.protocol import forms
from interlock.protocol.values import Json
from interlock.web.presenters.arguments import is_prose
from interlock.web.presenters.characters import visible

_MOST_VALUES = 8
_LONGEST_VALUE = 120
_BETWEEN = " · "
_RIGHT_TO_LEFT = {"R", "AL", "AN"}


def gist(thing: Json) -> str:
    return _BETWEEN.join(_words(value) for _, value in _named_values(thing))


def in_brief(thing: Json, characters: int = 2000) -> SafeString:
    """As `gist`, but as HTML in which a right-to-left letter reorders only its own prose."""
    shown = []
    for name, value in _named_values(thing):
        words = _words(value)
        if len(words) > characters:
            shown.append(_isolated(words[: max(characters, 0)] + "…", is_prose(name, value)))
            break
        shown.append(_isolated(words, is_prose(name, value)))
        characters -= len(words) + len(_BETWEEN)
    return mark_safe(_BETWEEN.join(shown))


def _named_values(thing: Json) -> list[tuple[str, Json]]:
    if forms.is_ask_user(thing):
        found = [("question", each["question"]) for each in thing["questions"]]
    elif forms.is_elicitation(thing):
        found = [("message", each["message"]) for each in thing["requests"]]
    else:
        found = list(thing.items()) if isinstance(thing, dict) and thing else [("text", thing)]
    return found[:_MOST_VALUES]


def _words(value: Json) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return " ".join(text[:_LONGEST_VALUE].split())


def _isolated(words: str, as_prose: bool) -> SafeString:
    if _RIGHT_TO_LEFT.isdisjoint(map(unicodedata.bidirectional, words)):
        return visible(words)
    return format_html("<bdi>{}</bdi>" if as_prose else '<bdo dir="ltr">{}</bdo>', visible(words))
