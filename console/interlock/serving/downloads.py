"""Answers that are files: an export of the trail, an attachment, or a long text."""

import itertools
import re
from collections.abc import AsyncIterator, Iterator

from asgiref.sync import sync_to_async
from django.http import HttpResponse, StreamingHttpResponse
from django.utils import timezone

_TYPES = {"jsonl": "application/jsonl", "csv": "text/csv; charset=utf-8"}
FORMATS = list(_TYPES)
# The pictures that can hold no script, by how their files begin.
PICTURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}
_INERT = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def of_attachment(content: bytes) -> HttpResponse:
    """Its own first bytes say whether it is a picture. Anything else can only be saved."""
    kind = next((k for k, start in PICTURES.items() if re.match(start, content, re.DOTALL)), None)
    headers = _INERT | {"Content-Disposition": "inline" if kind else "attachment"}
    return HttpResponse(content, kind or "application/octet-stream", headers=headers)


def of_text(pieces: Iterator[str], name: str) -> StreamingHttpResponse:
    headers = _INERT | {"Content-Disposition": f'inline; filename="{name}.txt"'}
    chunks = _chunks(pieces, 1)
    return StreamingHttpResponse(chunks, content_type="text/plain; charset=utf-8", headers=headers)


def of_audit(lines: Iterator[str], format: str, subject: str = "audit") -> StreamingHttpResponse:
    name = f"interlock-{subject}-{timezone.localdate()}.{format}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingHttpResponse(_chunks(lines, 200), content_type=_TYPES[format], headers=headers)


async def _chunks(lines: Iterator[str], at_once: int) -> AsyncIterator[bytes]:
    """Given a plain iterator, Django under ASGI would read all of it into memory first."""
    take = sync_to_async(lambda: "".join(itertools.islice(lines, at_once)))
    while chunk := await take():
        yield chunk.encode(errors="backslashreplace")
