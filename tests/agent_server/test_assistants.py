import hashlib
import json

import httpx
import pytest
from langgraph.pregel.remote import RemoteGraph

from tests.support import files


def test_an_assistants_schemas_are_served(sdk):
    found = sdk.assistants.get_schemas("mail_triage")
    assert list(found["input_schema"]["properties"]) == ["email_input"]
    assert list(found["state_schema"]["properties"]) == ["messages", "email_input"]
    assert (found["graph_id"], found["context_schema"]) == ("mail_triage", None)
    by_id = sdk.assistants.get_schemas(sdk.assistants.get("looking")["assistant_id"])
    assert by_id["context_schema"]["properties"]["user_id"]["default"] == "default"


@pytest.mark.parametrize(
    ("xray", "node"), [(False, "eyes"), (True, "eyes:look"), (1, "eyes:look"), (9, "eyes:look")]
)
def test_a_remote_graph_can_be_drawn(sdk, xray, node):
    drawn = RemoteGraph("looking", sync_client=sdk).get_graph(xray=xray)
    assert set(drawn.nodes) == {"__start__", node, "__end__"}
    assert "__start__ -->" in drawn.draw_mermaid()


def test_subgraphs_are_listed_and_assistants_counted(sdk):
    found = sdk.assistants.get_subgraphs("looking", recurse=True)
    assert list(found["eyes"]["input_schema"]["properties"]) == ["messages"]
    assert sdk.assistants.get_subgraphs("looking", "eyes") == found
    assert sdk.assistants.get_subgraphs("mail_triage") == {}
    assert sdk.assistants.count() == len(sdk.assistants.search(limit=1000))
    assert sdk.assistants.count(graph_id="looking") == 1


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("nobody/schemas", 404),
        ("broken/graph", 409),
        ("looking/graph?xray=-1", 422),
        ("looking/subgraphs/ears", 404),
    ],
)
def test_what_is_not_there_is_refused(sdk, path, status):
    with pytest.raises(httpx.HTTPStatusError) as refused:
        sdk.http.get(f"/assistants/{path}")
    assert refused.value.response.status_code == status


def test_an_attachment_reaches_the_agent_on_this_turn_and_the_next(sdk, thread):
    content = [files.block(files.png() + bytes(1_500_000))]
    sdk.runs.wait(thread, "looking", input=files.message(*content))
    state = sdk.runs.wait(thread, "looking", input={"messages": [["user", "And now?"]]})
    digest = hashlib.sha256(json.dumps([content, "And now?"]).encode()).hexdigest()
    assert state["messages"][-1]["content"].endswith(digest)
    assert state["messages"][0]["content"] == content
    assert len(json.dumps(sdk.threads.search(ids=[thread]))) < 10_000
