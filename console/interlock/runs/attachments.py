"""Keeps the content of images and files apart, once for each thread.

A run's row is read at each of its steps and by every list, and an audit entry is kept for ever. So
those hold a marker with the content's digest.
"""

import base64
from uuid import UUID

from interlock.accounts import access
from interlock.governance.masks import masked_values
from interlock.models import Attachment, Person, Run
from interlock.protocol import attachments
from interlock.protocol.errors import NotFound
from interlock.protocol.masks import Secrets
from interlock.protocol.values import Json
from interlock.runs import long_texts


def set_apart(thread_id: UUID, value: Json) -> Json:
    """Stores the value's attachments, and returns it with markers in their place."""
    marked, contents = attachments.split(value)
    if contents:
        known = Attachment.objects.filter(thread=thread_id, digest__in=contents)
        new = contents.keys() - set(known.values_list("digest", flat=True))
        rows = [Attachment(thread_id=thread_id, digest=key, content=contents[key]) for key in new]
        Attachment.objects.bulk_create(rows, ignore_conflicts=True)
    return marked


def put_back(thread_id: UUID, value: Json) -> Json:
    """For the agent, which gets each attachment as it was sent."""
    return attachments.joined(value, _contents(thread_id, attachments.digests_in(value)))


def output_of(run: Run) -> Json:
    """With its attachments, for a caller who has been allowed to read the run."""
    output = long_texts.output(run)
    contents = _contents(run.thread_id, attachments.digests_in(output))
    if not contents:
        return output
    secrets = masked_values.of_thread(run.thread_id)
    shown = {digest: _masked(content, secrets) for digest, content in contents.items()}
    return attachments.joined(output, shown)


def read(person: Person, run_id: UUID, digest: str) -> bytes:
    run = Run.objects.filter(pk=run_id).defer("input", "output").first()
    if run is None:
        raise NotFound(f"There is no run {run_id}.")
    access.require(access.may_read(person, run), "this run is somebody else's")
    for content in _contents(run.thread_id, {digest}).values():
        return _masked(content, masked_values.of_thread(run.thread_id))
    raise NotFound("This run has no such attachment. Its thread may have been pruned.")


def forget(thread_id: UUID) -> None:
    Attachment.objects.filter(thread=thread_id).delete()


def _contents(thread_id: UUID, digests: set[str]) -> dict[str, bytes]:
    if not digests:
        return {}
    rows = Attachment.objects.filter(thread=thread_id, digest__in=digests)
    return {digest: bytes(content) for digest, content in rows.values_list("digest", "content")}


def _masked(content: bytes, secrets: Secrets) -> bytes:
    """A file may be a masked value, and a text may hold one. Nothing looks inside an image."""
    if not secrets.known:
        return content
    encoded = base64.b64encode(content).decode()
    for placeholder, value in secrets.known.items():
        if isinstance(value, str) and value.rpartition(";base64,")[2] == encoded:
            return placeholder.encode()
    try:
        return str(secrets.hide(content.decode())).encode()
    except UnicodeError:
        return content
