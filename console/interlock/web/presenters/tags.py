"""Template tags. Text from models and tools goes through `visible` or `value`, never `safe`."""

import json
import mimetypes
from collections.abc import Callable
from datetime import datetime
from urllib.parse import urlencode

from django import template
from django.conf import settings
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from interlock.models import Agent, Message
from interlock.protocol import attachments, values
from interlock.protocol.attachments import Attached
from interlock.protocol.values import Json
from interlock.runs import long_texts, stops
from interlock.runs.long_texts import PREVIEW_CHARACTERS, Preview
from interlock.serving import downloads
from interlock.web.presenters import arguments, characters, markdown, parts, previews, summaries
from interlock.web.presenters.characters import visible
from interlock.web.presenters.start_forms import StartForm

register = template.Library()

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


register.filter(visible)
register.filter(characters.exact)
register.filter(characters.address)
register.filter("exact_lines", characters.line)
register.filter("argument_rows", arguments.rows)
register.filter(arguments.is_prose)
register.filter(summaries.gist)
register.filter(summaries.in_brief)


@register.filter
def value(thing: Json) -> SafeString:
    """Any JSON value. A long one folds, and is never cut."""
    return _value(thing, visible)


@register.filter
def argument(thing: Json) -> SafeString:
    """As `value`, with its white space shown, and quotation marks where "5" could pass for 5."""
    return _value(thing, characters.exact, is_quoted=previews.reads_as_json(thing))


@register.filter
def as_json(thing: Json) -> str:
    """Only ASCII, in which no character can pass for another."""
    return json.dumps(thing, indent=2)


def _value(thing: Json, escape: Callable[[str], SafeString], is_quoted: bool = False) -> SafeString:
    text = previews.as_text(thing)
    style = "text" if previews.is_text(thing) else "text json"
    if is_quoted:
        style += " quoted"
    body = format_html('<div class="{}">{}</div>', style, escape(text))
    if len(text) <= _FOLD_CHARACTERS and text.count("\n") < _FOLD_LINES:
        return body
    return _folded(text, f"All {len(text):,} characters", body)


def _folded(text: str, label: str, body: SafeString) -> SafeString:
    return format_html(
        '<details class="fold"><summary><span class="text preview">{}…</span>'
        '<span class="more">{}</span></summary>{}</details>',
        visible("\n".join(text[: _FOLD_CHARACTERS // 2].split("\n")[:4])),
        label,
        body,
    )


@register.simple_tag
def excerpt(thing: Json | Preview, address: str, member: str = "") -> SafeString:
    """As `value`, but a very long one is cut. The whole is at `address`, or is a member of that."""
    shown = thing if isinstance(thing, Preview) else previews.shortened(thing)
    if not isinstance(shown, Preview):
        return value(shown)
    if not shown.is_cut:
        return value(shown.start)
    if member:
        address += "?" + urlencode({"member": values.storable(member)})
    start = format_html('<div class="text">{}…</div>', visible(shown.start))
    folded = _folded(shown.start, f"The first {len(shown.start):,} characters", start)
    return folded + _way_to_whole("start", shown.length, address)


@register.simple_tag
def traceback(text: str, address: str) -> SafeString:
    """A long one is cut to its end, which says what was raised."""
    end = format_html('<div class="text json">{}</div>', visible(text[-PREVIEW_CHARACTERS:]))
    return end + _way_to_whole("end", len(text), address) if len(text) > PREVIEW_CHARACTERS else end


def _way_to_whole(part: str, length: int, address: str) -> SafeString:
    return format_html(
        '<p class="whole"><span>This is the {0} of {1} characters.</span> '
        '<a href="{2}" target="_blank" rel="noopener">Open the whole</a> '
        '<a href="{2}" download>Download</a></p>',
        part,
        f"{length:,}",
        address,
    )


@register.simple_tag
def message_text(message: Message) -> SafeString:
    if not (preview := long_texts.preview_of(message)):
        return SafeString()
    return excerpt(preview, reverse("message_text", args=[message.run_id, message.pk]))


register.filter(previews.members)


@register.simple_block_tag
def part(content: str) -> SafeString:
    """Around an element that a push need not send again while it stays the same."""
    return parts.marked(content)


@register.filter
def description(text: str) -> SafeString:
    """It may hold the very thing to judge, such as an email, so only a very long one folds."""
    if len(text) > _LONGEST_DESCRIPTION:
        return value(text)
    written = format_html('<div class="text">{}</div>', visible(text.strip("\n")))
    if (html := markdown.rendered(text, visible)) is None:
        return written
    return format_html(
        '<div class="markdown">{}</div>'
        '<details class="raw"><summary>As written</summary>{}</details>',
        mark_safe(html),
        written,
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
