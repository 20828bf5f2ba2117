"""Search by meaning, on a data folder that was made without pgvector."""

import uuid

import httpx
import pytest

from tests.support.consoles import project

CARD = "4242987612345555"
NOTES = {"drink": {"text": "Likes tea"}, "home": {"text": "Has a cat", "tags": ["Oslo", "a dog"]}}


@pytest.fixture
def console(consoles):
    return consoles.shared("memory", project("memory_project"))


@pytest.fixture
def store(sdk_as):
    return sdk_as("quinn").store


@pytest.fixture
def namespace():
    return ["users", "quinn", uuid.uuid4().hex]


def ranked(store, namespace, query):
    items = store.search_items(namespace, query=query)["items"]
    return [[item["key"], item["score"] and round(item["score"], 2)] for item in items]


@pytest.mark.parametrize("agent", ["blocking", "awaiting", "mixing"])
def test_agents_and_people_find_each_others_items_by_meaning(console, store, namespace, agent):
    store.put_item(namespace, "drink", NOTES["drink"])
    asked = {"namespace": namespace, "put": {"home": NOTES["home"]}, "query": "which city"}
    run = console.start(agent, asked)
    assert run.ending() == "succeeded", run["error"]
    assert run["output"]["found"] == [["home", 1], ["drink", 0]]
    assert ranked(store, namespace, "a drink") == [["drink", 1], ["home", 0]]


def test_an_item_is_found_only_by_what_its_last_put_embedded(store, namespace):
    store.put_item(namespace, "home", NOTES["home"])
    store.put_item(namespace, "home", {"text": "Has a cat"})
    store.put_item(namespace, "other", {"text": "tea", "place": "Rome"}, index=["place"])
    store.put_item(namespace, "unindexed", {"text": "Rome"}, index=False)
    assert ranked(store, namespace, "city") == [["other", 1], ["home", 0]]
    store.delete_item(namespace, "other")
    assert ranked(store, namespace, "city") == [["home", 0]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("fail", "the model is down"), ("die", "ended its process"), ("short", "store.index.dims")],
)
def test_a_failed_embedding_stores_nothing_and_spoils_no_later_one(store, namespace, text, cause):
    with pytest.raises(httpx.HTTPStatusError, match=cause) as refusal:
        store.put_item(namespace, "first", {"text": text})
    assert (refusal.value.response.status_code, store.get_item(namespace, "first")) == (503, None)
    store.put_item(namespace, "first", {"text": "tea"})
    assert ranked(store, namespace, "coffee") == [["first", 1]]


def test_a_stored_secret_stays_masked_after_its_thread_is_deleted(console, sdk):
    run = console.start("filing", {"messages": [{"role": "user", "content": CARD}]})
    assert run.results() == ["filed"]
    shown = sdk.store.get_item(["cards"], "main")["value"]
    assert shown["text"].startswith("Pays for tea with [masked:")
    sdk.threads.delete(run.thread_id)
    assert sdk.store.get_item(["cards"], "main")["value"] == shown
    assert ranked(sdk.store, ["cards"], "tea") == []
