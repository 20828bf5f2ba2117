"""Markdown for a card's description, in which a reviewer still sees every word.

A description quotes what models and strangers wrote. So there is no HTML, image, link or table,
each of which can hide text or load something. They show as they were typed.
"""

import re
from collections.abc import Callable, Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

_PARSER = MarkdownIt("zero", {"maxNesting": 100}).enable(
    ["heading", "hr", "list", "fence", "newline", "emphasis", "backticks"]
)
# Without one of these, stars and dashes are more likely a command's than Markdown's.
_SIGNS = re.compile(r"^#{1,6} \S|^```|\*\*\w[^*\n]*\*\*", re.MULTILINE)
# The parser drops what is nested deeper than it goes.
_DEEPEST = 20
_TAGS = {"paragraph": "p", "heading": "h4", "bullet_list": "ul", "ordered_list": "ol"}


def rendered(text: str, escape: Callable[[str], str]) -> str | None:
    """None for a text that is not Markdown. All of the text goes through `escape`."""
    tokens = _PARSER.parse(text) if _SIGNS.search(text) else []
    if not tokens or max(token.level for token in tokens) > _DEEPEST:
        return None
    return "".join(_html(tokens, escape))


def _html(tokens: list[Token], escape: Callable[[str], str]) -> Iterator[str]:
    for token in tokens:
        kind, slash = token.type.rpartition("_")[0], "/" if token.nesting < 0 else ""
        if token.type == "inline":
            yield from _html(token.children or [], escape)
        elif kind in _TAGS:
            yield f"<{slash}{_TAGS[kind]}>"
        elif kind == "list_item":
            # With its own number, which a browser would count anew.
            yield f'<li value="{int(token.info)}">' if token.info else f"<{slash}li>"
        elif kind == "strong" and token.markup == "**":
            yield f"<{slash}b>"
        elif kind in ("strong", "em"):
            # As in 2*3*4 and __init__.
            yield escape(token.markup)
        elif token.type == "fence":
            yield f"<pre><small>{escape(token.info)}</small>{escape(token.content)}</pre>"
        elif token.type == "code_inline":
            yield f"<code>{escape(token.content)}</code>"
        elif token.type in ("hr", "softbreak", "hardbreak"):
            yield f"<{token.tag}>"
        else:
            yield escape(token.content)
