"""A page has the start of a long text, and a link to the whole."""

import html
import json
import re

import pytest

from interlock.governance.calls import guard
from interlock.models import Agent, AuditEntry
from interlock.protocol.endings import Failed, Paused, Succeeded
from interlock.runs import lifecycle
from interlock.runs.long_texts import PREVIEW_CHARACTERS, Preview
from interlock.web.presenters import previews
from tests.support import rows
from tests.support.steps import masked_attempt, say
from tests.support.tabs import whole

LONG = "First <b>é😀</b> " + "word " * 500_000 + "last"


def links(client, path):
    page = client.get(path).text
    assert (len(page) < 70_000, "<b>é" in page) == (True, False)
    return [html.unescape(each) for each in re.findall(r'href="([^"]+)" download>', page)]


@pytest.fixture(autouse=True)
def signed_in(client, people):
    client.force_login(people.ana)


def test_a_message_is_cut_wherever_it_shows(client, people):
    asking, done = rows.running(people.otto), rows.running(people.otto)
    say(asking, "a", LONG)
    say(done, "a", LONG, role="human")
    rows.end(asking, Paused([rows.call()]))
    rewind = f"/messages/{rows.end(done, Succeeded({})).messages.get().pk}/rewind"
    for path in ("/", f"/runs/{asking.run_id}", rewind):
        [address] = links(client, path)
        assert whole(client, address) == LONG
        assert f"start of {len(LONG):,} characters" in client.get(path).text


def test_an_input_an_output_and_a_calls_arguments_are_cut(client, people):
    Agent.objects.update(takes_messages=False)
    given = {"a&b": LONG[:50_000], "short": 1}
    attempt = rows.claim(lifecycle.start_run(person=people.otto, agent="billing", input=given))[0]
    guard.begin(attempt, rows.begin(amount=LONG[:60_000], kind="read_only"))
    rows.end(attempt, Succeeded([LONG]))
    found = [whole(client, address) for address in links(client, f"/runs/{attempt.run_id}")]
    assert [*found[:2], json.loads(found[2])] == [LONG[:50_000], LONG[:60_000], [LONG]]


def test_an_error_and_its_traceback_are_cut(client, people):
    run = rows.end(rows.running(people.otto), Failed(LONG[:50_000], trace=LONG))
    assert [whole(client, each) for each in links(client, f"/runs/{run.pk}")] == [
        run.error,
        run.trace,
    ]


def test_the_whole_is_masked_as_the_page_is(client, people):
    secret, attempt = "4111111111111111", masked_attempt(people)
    say(attempt, "a", f"{LONG} {secret}")
    guard.begin(attempt, rows.begin(amount=secret))
    [address] = links(client, f"/runs/{attempt.run_id}")
    text = whole(client, address)
    assert (text.startswith(LONG), secret in text) == (True, False)


def test_ones_own_run_opens_no_text_of_another(client, people):
    theirs, own = rows.running(people.otto), rows.queued(people.quinn)
    say(theirs, "a", LONG)
    message = theirs.run.messages.get()
    seq = AuditEntry.objects.filter(run_id=theirs.run_id).latest("seq").seq
    client.force_login(people.quinn)
    names = (f"remark-{seq}", f"arguments-{seq}", "remark-" + "9" * 30, "config", "input?member=x")
    for ending in (f"messages/{message.pk}", *(f"texts/{name}" for name in names)):
        assert client.get(f"/runs/{own.pk}/{ending}").status_code == 404


def test_an_objects_members_share_one_preview():
    shown = dict(previews.members({"short": 1, "a": LONG, "b": [LONG], "medium": "m" * 1000}))
    assert (shown["short"], shown["medium"]) == (1, "m" * 1000)
    assert all(isinstance(shown[name], Preview) for name in "ab")
    assert 6_000 < len(shown["a"].start) + len(shown["b"].start) <= PREVIEW_CHARACTERS - 1000
    assert previews.members({str(number): "x" * 100 for number in range(500)}) == []
