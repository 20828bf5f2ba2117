"""Marks parts of a page with a digest, so that a push can leave out those that the page has.

Text from models and people is always escaped, so it cannot pass for one of these marks.
"""

import hashlib
import re
from collections.abc import Set

from django.utils.safestring import SafeString, mark_safe

_OPENING = re.compile(r' data-part="(\w+)">')
_ENDING = re.compile(r"<!--\w+-->")


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:20]


def marked(html: str, digest: str = "") -> SafeString:
    """`html` is one element, with an id.

    A `digest` of what the element is made from lets its maker leave it empty for a page that has
    it already. So the parts within a part count by their digests, and not by their content.
    """
    html = html.strip()
    digest = digest or digest_of(without(digests_in(html), html))
    opening, _, rest = html.partition(">")
    return mark_safe(f'{opening} data-part="{digest}">{rest}<!--{digest}-->')


def digests_in(html: str) -> frozenset[str]:
    return frozenset(_OPENING.findall(html))


def without(known: Set[str], html: str) -> str:
    """A known part becomes an empty element, which a morph leaves alone. If it would be swapped in
    by itself, it is left out."""
    kept, place = [], 0
    while found := _OPENING.search(html, place):
        if (digest := found[1]) not in known:
            kept.append(html[place : found.end()])
            place = found.end()
            continue
        start = html.rindex("<", place, found.start())
        opening = html[start : found.end() - 1]
        kept.append(html[place:start])
        if " hx-swap-oob=" not in opening:
            name = opening[1:].split()[0]
            kept.append(f"{opening} data-unchanged hx-morph-skip-children></{name}>")
        place = html.index(f"<!--{digest}-->", found.end())
    return _ENDING.sub("", "".join([*kept, html[place:]])).strip()
