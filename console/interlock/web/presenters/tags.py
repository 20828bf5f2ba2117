"""Template tags. Text from models and tools goes through `visible` or `value`, never `safe`."""

import json
import mimetypes
import re
import unicodedata
from datetime import datetime

from django import template
from django.conf import settings
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from interlock.models import Agent
from interlock.protocol import attachments, forms, values
from interlock.protocol.attachments import Attached
from interlock.protocol.values import Json
from interlock.runs import stops
from interlock.serving import downloads
from interlock.web.presenters import markdown
from interlock.web.presenters.start_forms import StartForm

register = template.Library()

_NOT_PLAIN_ASCII = re.compile(r"[^\t\n\r -~]")
# Control, format, surrogate and separator characters; and letters and marks that show nothing.
_HIDDEN_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_HIDDEN = re.compile("[\u034f\u115f\u1160\u2800\u3164\uffa0\ufe00-\ufe0d\U000e0100-\U000e01ef]")
_FOLD_CHARACTERS = 600
_FOLD_LINES = 12
_LONGEST_DESCRIPTION = 10_000
_STATUS_ICONS = {
    "queued": "clock",
    "running": "loader",
    "waiting": "hand",
    "cancelling": "loader",
    "cancelled": "ban",
    "succeeded": "circle-check",
    "failed": "circle-x",
}


@register.filter
def visible(text: object) -> SafeString:
    """Escaped text, in which invisible and direction-changing characters are shown."""
    return mark_safe(_NOT_PLAIN_ASCII.sub(_reveal, escape(text)))


def _reveal(found: re.Match[str]) -> str:
    character = found[0]
    if unicodedata.category(character) not in _HIDDEN_CATEGORIES and not _HIDDEN.match(character):
        return character
    name = unicodedata.name(character, "control character").capitalize()
    return f'<span class="unseen" title="{name}">U+{ord(character):04X}</span>'


@register.filter
def value(thing: Json) -> SafeString:
    """Any JSON value. A long one folds, and is never cut."""
    is_text = isinstance(thing, str) and thing.strip() != ""
    text = thing if is_text else json.dumps(thing, indent=2, ensure_ascii=False)
    body = format_html(
        '<div class="{}">{}</div>', "text" if is_text else "text json", visible(text)
    )
    if len(text) <= _FOLD_CHARACTERS and text.count("\n") < _FOLD_LINES:
        return body
    return format_html(
        '<details class="fold"><summary><span class="text preview">{}…</span>'
        '<span class="more">All {} characters</span></summary>{}</details>',
        visible("\n".join(text[: _FOLD_CHARACTERS // 2].split("\n")[:4])),
        f"{len(text):,}",
        body,
    )


@register.filter
def excerpt(thing: Json) -> SafeString:
    """As `value`, for what a run was told or said. A page cannot carry megabytes at each push."""
    text = thing if isinstance(thing, str) else json.dumps(thing, ensure_ascii=False)
    if len(text) <= values.MAX_BODY:
        return value(thing)
    return format_html(
        '<div class="text">{}…</div><p class="hint">This is the start of {} characters.</p>',
        visible(text[:_FOLD_CHARACTERS]),
        f"{len(text):,}",
    )


@register.filter
def description(text: str) -> SafeString:
    """It may hold the very thing to judge, such as an email, so only a very long one folds."""
    if len(text) > _LONGEST_DESCRIPTION:
        return value(text)
    exact = format_html('<div class="text">{}</div>', visible(text.strip("\n")))
    if (html := markdown.rendered(text, visible)) is None:
        return exact
    return format_html(
        '<div class="markdown">{}</div>'
        '<details class="raw"><summary>As written</summary>{}</details>',
        mark_safe(html),
        exact,
    )


@register.filter
def attached(thing: Json) -> list[Attached]:
    return list(attachments.listed(thing))


@register.filter
def is_picture(attachment: Attached) -> bool:
    return attachment.media_type.lower() in (*downloads.PICTURES, "image/jpg")


@register.filter
def file_name(attachment: Attached) -> str:
    """Without the characters that can make one ending look like another."""
    ending = mimetypes.guess_extension(attachment.media_type) or ""
    return "".join(filter(str.isprintable, attachment.name)) or f"attachment{ending}"


@register.filter
def pairs(thing: Json) -> list[tuple[str, Json]]:
    """A template's `thing.items` would find an argument that is called "items"."""
    return list(thing.items()) if isinstance(thing, dict) else []


@register.filter
def gist(thing: Json) -> str:
    """One line, for a list."""
    parts = [part for _, part in pairs(thing)] or [thing]
    if forms.is_ask_user(thing):
        parts = [each["question"] for each in thing["questions"]]
    elif forms.is_elicitation(thing):
        parts = [each["message"] for each in thing["requests"]]
    words = (part if isinstance(part, str) else json.dumps(part) for part in parts[:8])
    return " · ".join(" ".join(word[:120].split()) for word in words)


@register.filter
def thousands(number: int) -> str:
    return f"{number:,}"


@register.filter
def at(mapping: Json, key: str) -> Json:
    return mapping.get(key, "") if isinstance(mapping, dict) else ""


@register.filter
def storable(text: object) -> str:
    """For attributes and form controls, where `visible` cannot be used."""
    return values.storable(str(text))


@register.filter
def when(moment: datetime) -> SafeString:
    """app.js keeps the words current, by the same steps."""
    seconds = (timezone.now() - moment).total_seconds()
    units = ((86400, "d"), (3600, "h"), (60, "min"))
    words = next(
        (f"{seconds // n:.0f} {unit} ago" for n, unit in units if seconds >= n), "just now"
    )
    return format_html(
        '<time datetime="{}" title="{}" data-relative>{}</time>',
        moment.isoformat(timespec="milliseconds"),
        exactly(moment),
        words,
    )


@register.filter
def countdown(moment: datetime) -> SafeString:
    """app.js writes the time that is left, by the server's clock. A push need not change for it."""
    return format_html(
        '<time datetime="{}" title="{}" data-countdown>at {}</time>',
        moment.isoformat(timespec="milliseconds"),
        exactly(moment),
        exactly(moment),
    )


@register.filter
def exactly(moment: datetime) -> str:
    return timezone.localtime(moment).strftime("%Y-%m-%d %H:%M:%S %Z")


register.filter("stop_digest", stops.digest_of)


@register.simple_tag
def start_form(agent: Agent, thread_id: object) -> StartForm:
    return StartForm(agent, goes_on=bool(thread_id))


@register.simple_tag
def icon(name: str) -> SafeString:
    sprite = static("vendor/lucide/icons.svg")
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', sprite, name
    )


@register.simple_tag
def status(name: str) -> SafeString:
    return format_html(
        '<span class="status {}">{}{}</span>', name, icon(_STATUS_ICONS[name]), name.capitalize()
    )


@register.simple_tag(takes_context=True)
def csrf_token(context: template.Context) -> SafeString:
    """Django's tag, and with it the key by which `repeats` knows a form that is sent twice.

    A pushed form has neither, since many people share it. app.js adds the page's own.
    """
    if "csrf_token" not in context:
        return SafeString()
    return format_html(
        '<input type="hidden" name="csrfmiddlewaretoken" value="{}">'
        '<input type="hidden" name="form_key" value="{}">',
        context["csrf_token"],
        context.get("form_key", ""),
    )


@register.simple_tag
def csrf_cookie_name() -> str:
    return settings.CSRF_COOKIE_NAME
