import hashlib
import json

import pytest

from interlock.accounts.people import create_token
from interlock.governance.masks import masking
from interlock.models import Attachment, AuditEntry, Run
from interlock.protocol import values
from interlock.protocol.endings import Succeeded
from interlock.protocol.states import Owner
from interlock.protocol.wire import Note, Said
from interlock.runs import attachments, lifecycle, retention, transcript
from tests.support import files, rows

MB = 2**20
PICTURE = files.png()


def told(person, *blocks):
    """A run that was sent these blocks, and has ended with them in its output."""
    input = files.message(*blocks)
    attempt, job = rows.claim(lifecycle.start_run(person=person, agent="billing", input=input))
    assert job.input == input
    fields = {"key": "1", "namespace": "", "role": "human", "name": "", "model": "", "text": ""}
    said = Said(**fields, is_error=False, tool_calls=[], attachments=list(blocks))
    transcript.note(attempt, Note([[said]]))
    return rows.end(attempt, Succeeded(input))


def address(run, content):
    return f"/runs/{run.pk}/attachments/{hashlib.sha256(content).hexdigest()}"


def test_the_trail_lists_and_pages_have_the_digest_and_not_the_content(client, people):
    run, headers = told(people.otto, files.block(PICTURE)), {"x-api-key": create_token("ana")}
    client.force_login(people.ana)
    for path in ("/api/v1/audit", "/api/v1/runs", f"/runs/{run.pk}"):
        text = client.get(path, headers=headers).text
        assert hashlib.sha256(PICTURE).hexdigest() in text, path
        assert files.encoded(PICTURE) not in text, path
    one = client.get(f"/api/v1/runs/{run.pk}", headers=headers).json()
    assert one["output"] == files.message(files.block(PICTURE))
    assert Attachment.objects.count() == 1


@pytest.mark.parametrize(
    ("content", "claimed", "served", "how"),
    [
        (PICTURE, "image/png", "image/png", "inline"),
        (files.SVG, "image/svg+xml", "application/octet-stream", "attachment"),
        (files.SVG, "image/png", "application/octet-stream", "attachment"),
        (b"<script>alert(1)</script>", "text/html", "application/octet-stream", "attachment"),
        (files.PDF, "application/pdf", "application/octet-stream", "attachment"),
    ],
)
def test_only_a_real_picture_is_shown(client, people, content, claimed, served, how):
    run = told(people.otto, files.block(content, claimed))
    client.force_login(people.rosa)
    answer = client.get(address(run, content))
    assert (answer.content, answer["Content-Type"]) == (content, served)
    assert (answer["Content-Disposition"], answer["X-Content-Type-Options"]) == (how, "nosniff")
    assert "sandbox" in answer["Content-Security-Policy"]


def test_a_remote_image_is_named_and_never_loaded(client, people):
    url = "http://leak.invalid/secret.png"
    run = told(people.otto, {"type": "image_url", "image_url": {"url": url}})
    client.force_login(people.otto)
    page = client.get(f"/runs/{run.pk}").text
    assert (url in page, f'="{url}' in page) == (True, False)


def test_an_attachment_is_only_for_those_who_may_read_its_run(client, people):
    theirs, own = told(people.otto, files.block(PICTURE)), told(people.quinn)
    client.force_login(people.quinn)
    assert [client.get(address(run, PICTURE)).status_code for run in (theirs, own)] == [403, 404]


def test_a_file_does_not_give_a_masked_value_away(people):
    note, card = b"Use card 4111111111111111", {"card": "4111111111111111"}
    run = told(people.otto, files.block(note, "text/plain"), files.block(files.PDF))
    run.masks = {"pay": ["card", "scan"]}
    masking.hide_args(run, "pay", card | {"scan": files.encoded(files.PDF)})
    shown = [
        attachments.read(people.rosa, run.pk, hashlib.sha256(content).hexdigest())
        for content in (note, files.PDF)
    ]
    assert [text.partition(b"[masked:")[:2] for text in shown] == [
        (b"Use card ", b"[masked:"),
        (b"", b"[masked:"),
    ]
    blocks = attachments.output_of(run)["messages"][0]["content"]
    assert [block["base64"] for block in blocks] == list(map(files.encoded, shown))


def test_pruning_deletes_the_content(people, monkeypatch):
    run = told(people.otto, files.block(PICTURE))
    monkeypatch.setattr(retention, "_CHECKPOINT_TABLES", ())
    assert retention.prune(run.thread_id, -1, owner=Owner.HUMAN)
    assert Attachment.objects.count() == 0


def test_the_trail_keeps_only_a_digest_of_a_huge_text(client, people):
    input = {"report": "word " * MB}
    run = lifecycle.start_run(person=people.otto, agent="billing", input=input)
    entry = AuditEntry.objects.get(action="run.created")
    assert entry.detail["input"] == f"[sha256:{values.digest(input)}]"
    client.force_login(people.otto)
    assert len(client.get(f"/runs/{run.pk}").content) < 50_000


@pytest.mark.parametrize("path", ["/api/v1/runs", "/langgraph/runs"])
@pytest.mark.parametrize(
    ("who", "field", "size", "status", "words"),
    [
        ("quinn", "input", 2, 200, ""),
        ("quinn", "input", 3, 413, "may be 3 MB"),
        ("quinn", "context", 2, 413, "Apart from its input"),
        ("aldo", "input", 2, 403, "requester or operator"),
        (None, "input", 2, 401, "No valid token"),
    ],
)
def test_only_a_starters_input_may_be_large(
    client, people, settings, path, who, field, size, status, words
):
    settings.MAX_INPUT_MB = 3
    name = "agent" if path.startswith("/api") else "assistant_id"
    body = json.dumps({name: "billing", "input": {}, field: {"text": "x" * size * MB}})
    headers = {"x-api-key": create_token(who) if who else "wrong"}
    # What cannot be parsed shows that nothing tried to.
    sent = body[:-1] if status in (401, 403) else body
    answer = client.post(path, sent, "application/json", headers=headers)
    assert (200 if answer.status_code == 201 else answer.status_code) == status
    assert Run.objects.exists() == (status == 200)
    assert words in answer.json().get("detail", "")


@pytest.mark.parametrize("path", ["/api/v1/decisions", "/langgraph/threads", "/runs/bulk"])
def test_other_bodies_stay_at_one_megabyte(client, people, path):
    headers = {"x-api-key": create_token("ana")}
    answer = client.post(path, " " * (MB + 1), "application/json", headers=headers)
    assert (answer.status_code, "1 MB" in answer.text) == (413, True)
