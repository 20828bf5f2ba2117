import uuid

import httpx
import pytest


def test_the_routes_and_the_agents_share_one_store(console, sdk, work):
    sdk.store.put_item(["visits"], work["bench"], {"n": 41})
    run = console.start("counting", work)
    run.card()
    item = sdk.store.get_item(["visits"], work["bench"])
    assert (item["namespace"], item["value"]) == (["visits"], {"n": 42})
    assert item["created_at"] < item["updated_at"]
    run.cancel()
    sdk.store.delete_item(["visits"], work["bench"])
    assert sdk.store.get_item(["visits"], work["bench"]) is None


def test_items_are_searched_and_their_namespaces_listed(console, sdk):
    root = uuid.uuid4().hex
    for number, label in enumerate(("a", "b", "b")):
        sdk.store.put_item([root, label, "notes"], f"note-{number}", {"n": number})
    found = sdk.store.search_items([root], filter={"n": {"$gte": 1}})["items"]
    assert [item["key"] for item in found] == ["note-2", "note-1"]
    listed = sdk.store.list_namespaces(prefix=[root], max_depth=2)["namespaces"]
    assert listed == [[root, "a"], [root, "b"]]
    entries = console.api("GET", "audit", params={"action": "store.put", "q": root})["items"]
    assert [(each["actor"], each["detail"]["via"]) for each in entries] == [
        ("ana", "langgraph")
    ] * 3


def test_what_the_project_lacks_is_refused_with_its_name(sdk):
    with pytest.raises(httpx.HTTPStatusError, match=r'needs a "store\.index"'):
        sdk.store.search_items(["notes"], query="tea")
    with pytest.raises(httpx.HTTPStatusError, match="ttl: Interlock does not support this"):
        sdk.store.put_item(["notes"], "first", {}, ttl=5)
