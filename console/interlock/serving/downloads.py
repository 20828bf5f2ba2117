"""Streams an export, for the pages and for the API."""

import itertools
from collections.abc import AsyncIterator, Iterator

from asgiref.sync import sync_to_async
from django.http import StreamingHttpResponse
from django.utils import timezone

_TYPES = {"jsonl": "application/jsonl", "csv": "text/csv; charset=utf-8"}
FORMATS = list(_TYPES)


def of_audit(lines: Iterator[str], format: str) -> StreamingHttpResponse:
    name = f"interlock-audit-{timezone.localdate()}.{format}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingHttpResponse(_chunks(lines), content_type=_TYPES[format], headers=headers)


async def _chunks(lines: Iterator[str]) -> AsyncIterator[str]:
    """Given a plain iterator, Django under ASGI would read all of it into memory first."""
    take = sync_to_async(lambda: "".join(itertools.islice(lines, 200)))
    while chunk := await take():
        yield chunk
