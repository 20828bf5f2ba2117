"""`audit verify --against`, with what a receiver has really been sent."""

import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from django.db import connection

from interlock.audit import exporting, search, signing, verifying
from interlock.cli import arguments, audit
from interlock.conf import variables
from interlock.governance.reviews.deciding import decide
from interlock.models import Feed
from interlock.protocol.errors import SetupError
from interlock.runs import erasure, lifecycle
from interlock.runtime.langgraph.persistence import tables
from tests.support import feeds, receivers, rows
from tests.support.console import clean_environment, eventually, free_port
from tests.support.feeds import add_entries


@pytest.fixture
def feed(committed, monkeypatch, tmp_path):
    monkeypatch.setenv("INTERLOCK_AUDIT_DIR", str(tmp_path / "audit"))
    with feeds.to_receiver(monkeypatch) as made:
        for _ in range(3):
            add_entries(2, memo="Grüße", amount=1.0)
            verifying.seal()
            made.catch_up()
        yield made


@pytest.fixture
def verify(tmp_path, capsys):
    """Gives the exit status and the output for a file's content, or for a path."""

    def run(copy, *words):
        if isinstance(copy, bytes):
            (tmp_path / "copy").write_bytes(copy)
            copy = tmp_path / "copy"
        options = arguments.parser().parse_args(["audit", "verify", "--against", str(copy), *words])
        return audit.verify(options), capsys.readouterr().out

    return run


def lines(bodies, end="\n", **how):
    return "".join(json.dumps(body, **how) + end for body in bodies)


def bodies_of(feed):
    return [post.json for post in feed.web.posts]


def entries_of(bodies):
    return [entry for body in bodies for entry in body["data"]["entries"]]


def as_sent(feed):
    return b"".join(post.body + b"\n" for post in feed.web.posts)


def without(names, bodies):
    for entry in entries_of(bodies):
        for name in names or set(entry) - {"seq", "hash"}:
            del entry[name]
    return lines(bodies).encode()


SAVINGS = {
    "JSON Lines": lambda b: lines(b).encode(),
    "repeats in any order": lambda b: lines([b[2], b[0], b[2], b[1], b[0]]).encode(),
    "BOM, CRLF and blank lines": lambda b: lines(b, "\r\n\r\n").encode("utf-8-sig"),
    "joined files with a BOM each": lambda b: b"".join(lines([x]).encode("utf-8-sig") for x in b),
    "UTF-16": lambda b: lines(b, "\r\n", ensure_ascii=False).encode("utf-16"),
    "no line ends": lambda b: lines(b, "").encode(),
    "indented": lambda b: lines(b, indent=2, sort_keys=True).encode(),
    "a list": lambda b: json.dumps(b, indent=1).encode(),
    "a list with a body on each line": lambda b: f"[{lines(b, ',' + chr(10))[:-2]}]".encode(),
    "only the data": lambda b: lines(x["data"] for x in b).encode(),
    "an entry on each line": lambda b: lines(entries_of(b)).encode(),
    "among notifications": lambda b: lines([{"type": "run.failed", "data": {}}, *b]).encode(),
    "without details": lambda b: without(["detail", "salt"], b),
    "only numbers and hashes": lambda b: without(None, b),
}


def test_a_copy_agrees_however_it_was_saved(feed, verify):
    for name, save in SAVINGS.items():
        status, said = verify(save(bodies_of(feed)))
        assert status == 0, name
        assert f"up to entry {search.head()}. Entries in the copy: {search.head()}." in said, name
        assert len(said.splitlines()) == 2, name


def test_an_export_is_a_copy(people, verify):
    export = exporting.export(person=None, filters=search.Filters(), format="jsonl")
    status, said = verify("".join(export).encode())
    assert (status, f"Entries in the copy: {search.head()}." in said) == (0, True)


def test_a_folder_of_bodies_is_a_copy(feed, verify, tmp_path):
    folder = tmp_path / "kept"
    for n, post in enumerate(feed.web.posts):
        (folder / f"day {n % 2}").mkdir(parents=True, exist_ok=True)
        (folder / f"day {n % 2}" / f"{post.headers['webhook-id']}.json").write_bytes(post.body)
    (folder / ".DS_Store").write_bytes(b"\0\1")
    status, said = verify(folder)
    assert status == 0
    assert f"Entries in the copy: {search.head()}. Seals: 3." in said


def test_it_says_what_the_copy_does_not_cover(feed, verify):
    last = search.head()
    add_entries(1)
    first, _, third = bodies_of(feed)
    status, said = verify(lines([first, third]).encode())
    assert status == 0
    assert f"does not reach the entries after {last}" in said
    assert f"gaps, the first at entry {last - 3}" in said


@pytest.mark.parametrize(
    ("added", "words"), [(0, "is missing"), (3, "is not the one that the receiver got")]
)
def test_a_forgery_shows_although_the_seal_and_the_key_are_new(feed, verify, added, words):
    feeds.cut_tail(3)
    first = search.head() + 1
    add_entries(added)
    shutil.rmtree(signing.folder())
    assert verifying.verify().problem == ""
    # The receiver then gets the forged trail too.
    feed.catch_up()
    for copy in as_sent(feed), without(["detail", "salt"], bodies_of(feed)[::-1]):
        status, said = verify(copy)
        assert status == 1
        assert f"Entry {first} {words}" in said


@pytest.mark.parametrize("is_key_replaced", [False, True])
def test_the_first_forged_entry_is_named_although_the_seal_gives_the_forgery_away(
    feed, verify, tmp_path, is_key_replaced
):
    (tmp_path / "trusted.pem").write_text(signing.public_pem())
    feeds.cut_tail(3)
    first = search.head() + 1
    add_entries(3)
    if is_key_replaced:
        shutil.rmtree(signing.folder())
        verifying.seal()
    status, said = verify(as_sent(feed), "--public-key", str(tmp_path / "trusted.pem"))
    assert (status, said.startswith("The audit chain is broken.")) == (1, True)
    assert f"Entry {first} is not the one that the receiver got" in said


def test_an_erasure_is_no_difference_whenever_the_receiver_got_the_entries(committed, feed, verify):
    def rejected(words):
        [review] = rows.waiting(committed.otto)
        decide(
            person=committed.rosa, review_id=review.pk, body={"type": "reject", "message": words}
        )
        lifecycle.cancel_run(person=committed.otto, run_id=review.run_id)
        return review.run.thread_id

    tables.create_tables(variables.private_database_url(connection.settings_dict["NAME"]))
    early = rejected("sent before")
    feed.catch_up()
    for thread_id in early, rejected("never sent"):
        erasure.erase(person=committed.ana, thread_id=thread_id, reason="asked for")
    feed.catch_up()
    assert (b"sent before" in as_sent(feed), b"never sent" in as_sent(feed)) == (True, False)
    status, said = verify(as_sent(feed))
    assert (status, "are erased" in said, len(said.splitlines())) == (0, True, 2)

    # A receiver that does what the erasures' entries tell it.
    bodies = bodies_of(feed)
    entries = entries_of(bodies)
    erasures = [entry for entry in entries if entry["action"] == "thread.erased"]
    named = {int(seq) for each in erasures for seq in each["detail"]["entries"]}
    for entry in entries:
        if entry["seq"] in named:
            del entry["detail"], entry["salt"]
    assert "sent before" not in lines(bodies)
    assert verify(lines(bodies).encode()) == (0, said)


def test_the_receiver_in_the_docs_keeps_a_copy_that_agrees(feed, verify, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/feed.md").read_text()
    program, port = page.partition("```python")[2].partition("```")[0], free_port()
    monkeypatch.setenv("INTERLOCK_NOTIFY_URL", f"http://127.0.0.1:{port}/")
    given = clean_environment(SECRET=receivers.SECRET, PORT=str(port))
    feeder = feeds.feeder()
    # What a crash of the receiver has left.
    copy, cut = tmp_path / "feed.jsonl", feed.web.posts[0].body[:100]
    copy.write_bytes(cut)

    def has_caught_up():
        feeds.make_due()
        feeder.catch_up()
        return [*Feed.objects.values_list("seq", flat=True)] == [search.head()] * 2

    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, env=given) as receiver:
        try:
            eventually(has_caught_up)
            assert httpx.post(f"http://127.0.0.1:{port}/", json={}, trust_env=False).is_client_error
        finally:
            receiver.kill()
    first, *rest = copy.read_bytes().splitlines(keepends=True)
    assert first.strip() == cut.strip()
    status, said = verify(b"".join(rest))
    assert (status, f"Entries in the copy: {search.head()}. Seals: 3." in said) == (0, True)


def test_seals_alone_show_a_cut_tail(feed, verify):
    feeds.cut_tail(1)
    shutil.rmtree(signing.folder())
    status, said = verify(lines(body["data"]["seal"] for body in bodies_of(feed)).encode())
    assert (status, "the tail was cut" in said) == (1, True)


def test_a_replaced_key_is_pointed_out_and_fails_if_it_is_the_trusted_one(feed, verify, tmp_path):
    shutil.rmtree(signing.folder())
    status, said = verify(as_sent(feed))
    assert (status, "who replaced the key" in said) == (0, True)
    (tmp_path / "new.pem").write_text(signing.public_pem())
    status, said = verify(as_sent(feed), "--public-key", str(tmp_path / "new.pem"))
    assert (status, "not signed with the key that you gave" in said) == (1, True)


def test_a_change_to_the_copy_is_not_blamed_on_the_database(feed, verify):
    status, said = verify(as_sent(feed).replace(b'"amount": 1.0', b'"amount": 1'))
    assert (status, "is not the one that was hashed" in said) == (0, True)
    status, said = verify(as_sent(feed).replace(b"test.noted", b"test.other"))
    assert (status, said.startswith("The copy is damaged")) == (1, True)


def test_a_copy_that_cannot_be_read_passes_nothing(feed, verify, tmp_path):
    (tmp_path / "empty").mkdir()
    for copy, words in [
        (b"", "no entry and no seal"),
        (tmp_path / "empty", "no entry and no seal"),
        (tmp_path / "absent", "Cannot read .*absent"),
        (as_sent(feed)[:-40], "line 3: this is not JSON.*remove only that part"),
        (gzip.compress(as_sent(feed)), "line 1: this is not JSON.*unpack"),
        (b"[" * 100_000, "line 1: this is not JSON"),
        (as_sent(feed) + b'{"hello": 1}', "line 4: this is not a body"),
        (b'{"entries": [{"seq": "1", "hash": "a"}]}', "lacks its `seq`"),
    ]:
        with pytest.raises(SetupError, match=words):
            verify(copy)
