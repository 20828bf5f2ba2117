import hashlib
import json

import pytest

from interlock.protocol import attachments, titles
from tests.support import files

DATA = files.encoded(files.PDF)
PDF, PNG = "application/pdf", "image/png"
BLOCKS = [
    # LangChain, now and before 1.0.
    ({"type": "image", "base64": DATA, "mime_type": PNG}, "", PNG),
    ({"type": "file", "base64": DATA, "mime_type": PDF, "extras": {"filename": "a"}}, "a", PDF),
    ({"type": "file", "source_type": "base64", "data": DATA, "mime_type": PDF}, "", PDF),
    # Agent Chat UI.
    ({"type": "image", "mimeType": PNG, "data": DATA, "metadata": {"name": "a"}}, "a", PNG),
    ({"type": "file", "mimeType": PDF, "data": DATA, "metadata": {"filename": "a"}}, "a", PDF),
    # OpenAI's two APIs.
    ({"type": "image_url", "image_url": {"url": f"data:{PNG};base64,{DATA}"}}, "", PNG),
    ({"type": "image_url", "image_url": f"data:{PNG};base64,{DATA}"}, "", PNG),
    (
        {"type": "file", "file": {"filename": "a", "file_data": f"data:{PDF};base64,{DATA}"}},
        "a",
        PDF,
    ),
    ({"type": "input_audio", "input_audio": {"data": DATA, "format": "wav"}}, "", ""),
    ({"type": "input_image", "image_url": f"data:{PNG};base64,{DATA}"}, "", PNG),
    ({"type": "input_file", "filename": "a", "file_data": f"data:{PDF};base64,{DATA}"}, "a", PDF),
    # Anthropic.
    ({"type": "image", "source": {"type": "base64", "media_type": PNG, "data": DATA}}, "", PNG),
    ({"type": "document", "title": "a", "source": {"type": "base64", "data": DATA}}, "a", ""),
    # A field of any input.
    ({"scan": f"data:{PDF};name=a.pdf;base64,{DATA}"}, "", PDF),
]


@pytest.mark.parametrize(("block", "name", "media_type"), BLOCKS)
def test_content_is_swapped_for_its_digest_and_back(block, name, media_type):
    sent, digest = files.message(block), hashlib.sha256(files.PDF).hexdigest()
    marked, contents = attachments.split(sent)
    assert DATA not in json.dumps(marked)
    assert (contents, attachments.digests_in(marked)) == ({digest: files.PDF}, {digest})
    assert list(attachments.listed(marked)) == [
        attachments.Attached(name=name, media_type=media_type, digest=digest, size=len(files.PDF))
    ]
    assert attachments.joined(marked, contents) == sent


@pytest.mark.parametrize(
    "block",
    [
        {"type": "text-plain", "text": "QUJD", "mime_type": "text/plain"},
        {"type": "document", "source": {"type": "text", "data": "QUJD"}},
        {"type": "image", "base64": "not base64, café"},
        {"type": "image", "base64": f"[attachment:sha256:{'0' * 64}:1]"},
    ],
)
def test_what_is_not_base64_is_kept_as_text(block):
    marked, contents = attachments.split(block)
    [content] = contents.values()
    assert content.decode() in json.dumps(block, ensure_ascii=False)
    assert attachments.joined(marked, contents) == block


@pytest.mark.parametrize(
    "value",
    [
        None,
        {"type": "text", "text": "QUJD"},
        {"type": ["file"], "data": "QUJD"},
        {"type": "file", "data": {"rows": 1}, "source": 7},
        {"type": "document", "data": "quarterly"},
        {"data": "QUJD"},
    ],
)
def test_other_values_are_left_alone(value):
    assert attachments.split(value) == (value, {})
    assert list(attachments.listed(value)) == []


@pytest.mark.parametrize(
    ("input", "title"),
    [
        ({"messages": [{"role": "user", "content": " Pay\nit "}]}, "Pay it"),
        ({"messages": [["user", "First"], ["user", "Second"]]}, "Second"),
        ({"messages": "Hello"}, "Hello"),
        ({"messages": {"type": "human", "content": "Hello"}}, "Hello"),
        (files.message({"type": "text", "text": "What is it?"}, BLOCKS[3][0]), "What is it?"),
        (files.message({"type": "text", "text": ""}, files.block(b"x")), "chart.png"),
        (files.message(BLOCKS[0][0]), "Image"),
        ({"email_input": {"author": "Alice", "subject": "API docs"}}, "API docs"),
        ({"city": "Oslo", "days": [1, 2], "note": None}, "city: Oslo · days: 1 · 2"),
        (BLOCKS[-1][0], "File"),
        ("Just text", "Just text"),
        (0, "0"),
        ({}, "(no input)"),
        ({"messages": "word " * 999}, ("word " * 32)[:159] + "…"),
    ],
)
def test_a_title_is_readable(input, title):
    assert titles.of(attachments.without_content(input)) == title
