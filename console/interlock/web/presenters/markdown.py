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
_SIGNS = re.compile(r"^#{1,6} \S|^```|(?<![^\s(])\*\*\w[^*\n]*\*\*(?![\w/])", re.MULTILINE)
# Stars make bold text only around whole words, and not in 2**10, /data/**a/b** or **/logs/**.
_BEFORE_BOLD = re.compile(r"""(^|\s)[("']*\Z""")
_AFTER_BOLD = re.compile(r"""[)"'.,:;!?]*(\s|\Z)""")
_EDGE_OF_A_PATH = re.compile(r"\A[/\\.]|[/\\]\Z")
_NEIGHBOURS = 8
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
    bold = set(_bold(tokens))
    for index, token in enumerate(tokens):
        kind, slash = token.type.rpartition("_")[0], "/" if token.nesting < 0 else ""
        if token.type == "inline":
            yield from _html(token.children or [], escape)
        elif kind in _TAGS:
            yield f"<{slash}{_TAGS[kind]}>"
        elif token.type == "list_item_open":
            # With its own number or sign: "- 500" is not "+ 500".
            yield f'<li><span class="marker">{escape(token.info + token.markup)}</span>'
        elif token.type == "list_item_close":
            yield "</li>"
        elif index in bold:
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


def _bold(tokens: list[Token]) -> Iterator[int]:
    """The places of the stars that begin and end bold text."""
    texts = ["\n" if each.tag == "br" else each.content or each.markup for each in tokens]
    opened = []
    for end, token in enumerate(tokens):
        if token.type == "strong_open":
            opened.append(end)
        elif token.type == "strong_close":
            start = opened.pop()
            before = "".join(texts[max(start - _NEIGHBOURS, 0) : start])
            after = "".join(texts[end + 1 : end + _NEIGHBOURS])
            is_apart = _BEFORE_BOLD.search(before) and _AFTER_BOLD.match(after)
            is_path = _EDGE_OF_A_PATH.search(texts[start + 1] + texts[end - 1])
            if token.markup == "**" and is_apart and not is_path:
                yield from (start, end)
