"""Escapes text, and shows the characters in it that a browser would not."""

import re
import unicodedata

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

_NOT_PLAIN_ASCII = re.compile(r"[^\t\n\r -~]")
# Control, format, surrogate and separator characters; and letters and marks that show nothing.
_HIDDEN_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_HIDDEN = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2065\u2800\u3164\ufe00-\ufe0d\uffa0"
    "\ufff0-\ufffc\U000e0000-\U000e0fff]"
)
# Unusual spaces, and characters that are private or unassigned. Prose may have them for a reason.
_DOUBTFUL_CATEGORIES = {"Zs", "Co", "Cn"}
_EMOJI_SELECTORS = "\ufe0e\ufe0f"
_GREEK_OR_CYRILLIC = "[\u0370-\u052f]"
_SPECIAL = rf"""
    (?P<tab>\t)
    | (?P<lookalike>(?<=[A-Za-z]){_GREEK_OR_CYRILLIC}++ | {_GREEK_OR_CYRILLIC}(?=[A-Za-z]))
    | [^\n -~]
"""
# The look back keeps a long run of spaces from being read once for each of them.
_SPACES_BEFORE = r"(?P<spaces>(?<![ ])[ ]++(?={}))"
_OF_A_LINE = re.compile(_SPACES_BEFORE.format(r"[\t\r\n]|\Z") + f"| {_SPECIAL}", re.VERBOSE)
_OF_A_PIECE = re.compile(_SPACES_BEFORE.format(r"[\t\r\n]") + f"| {_SPECIAL}", re.VERBOSE)
_WITH_ALL_SPACES = re.compile(rf"(?P<spaces>[ ]+) | {_SPECIAL}", re.VERBOSE)
_OF_AN_ADDRESS = re.compile(rf"(?P<foreign>[^\x00-\x7f]) | {_OF_A_LINE.pattern}", re.VERBOSE)
# The style sheet draws these marks, so that what is copied from a page is the text itself.
FINAL_NEWLINE = SafeString('<span class="newline" title="It ends with a newline"></span>')


def visible(text: object) -> SafeString:
    """Escaped text, in which invisible and direction-changing characters are shown."""
    return mark_safe(_NOT_PLAIN_ASCII.sub(_reveal, escape(text)))


def exact(text: str, special: re.Pattern[str] = _OF_A_LINE) -> SafeString:
    """As `visible`, for an argument, in which white space and look-alike letters count too."""
    body = text.lstrip(" ")
    indent = piece(text[: len(text) - len(body)], all_spaces=True)
    if body.endswith("\n"):
        return indent + line(body[:-1], special) + FINAL_NEWLINE
    return indent + line(body, special)


def address(text: str) -> SafeString:
    """As `exact`, with a mark on every character outside ASCII: a whole name can be forged."""
    return exact(text, _OF_AN_ADDRESS)


def line(text: str, special: re.Pattern[str] = _OF_A_LINE) -> SafeString:
    """As `exact`, but without marks for what is usual in a file: an indent, and a final newline."""
    return mark_safe(special.sub(_mark, escape(text)))


def piece(text: str, *, all_spaces: bool = False) -> SafeString:
    """Of a text that goes on, so that spaces at its end are not trailing ones."""
    return mark_safe((_WITH_ALL_SPACES if all_spaces else _OF_A_PIECE).sub(_mark, escape(text)))


def _reveal(found: re.Match[str]) -> str:
    character = found[0]
    is_hidden = unicodedata.category(character) in _HIDDEN_CATEGORIES or _HIDDEN.match(character)
    return _by_code(character) if is_hidden else character


def _mark(found: re.Match[str]) -> str:
    text = found[0]
    if found.lastgroup == "foreign" and not _shows_alone(text):
        return _by_code(text)
    if found.lastgroup in ("lookalike", "foreign"):
        return f'<span class="lookalike" title="{_name(text[0])}">{text}</span>'
    if found.lastgroup:
        return f'<span class="{found.lastgroup}">{text}</span>'
    if text == "\r":
        return '<span class="unseen" title="Carriage return">CR</span>'
    if text in _EMOJI_SELECTORS:
        before = found.string[max(found.start() - 1, 0)]
        return text if unicodedata.category(before) == "So" else _by_code(text)
    return _by_code(text) if unicodedata.category(text) in _DOUBTFUL_CATEGORIES else _reveal(found)


def _shows_alone(character: str) -> bool:
    return unicodedata.category(character)[0] in "LNPS" and not _HIDDEN.match(character)


def _by_code(character: str) -> str:
    return f'<span class="unseen" title="{_name(character)}">U+{ord(character):04X}</span>'


def _name(character: str) -> str:
    unnamed = "control" if unicodedata.category(character) == "Cc" else "unnamed"
    return unicodedata.name(character, f"{unnamed} character").capitalize()
