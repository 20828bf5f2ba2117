import io
from dataclasses import dataclass, field
from typing import Annotated, Literal, TypedDict

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel, Field

from interlock.governance.masks import masking
from interlock.models import Agent, Run
from interlock.runs import attachments, lifecycle
from interlock.runtime.langgraph.loading import graph_schemas
from interlock.web.presenters.start_forms import StartForm
from tests.support import files


class Client:
    """No JSON Schema describes it."""


class Research(TypedDict):
    topic: str
    depth: int
    client: Client


class Order(BaseModel):
    item: str
    count: Annotated[int, Field(ge=1)] = 1
    speed: Literal["slow", "fast"] = "slow"


@dataclass
class Context:
    user_id: str = "default"
    max_tokens: int = 100
    api_key: str = "sk-of-the-project"
    database: str = "postgres://app:a-long-password@db"
    client: Client = field(default_factory=Client)


def graph_of(state, context=None):
    graph = StateGraph(state, context_schema=context).add_node("work", lambda state: {})
    return graph.add_edge(START, "work").compile()


@pytest.fixture
def offer(client, people):
    """Makes `billing` this graph, and returns what sends its form, by the fields' labels."""

    def offered(graph):
        schemas, takes_messages = graph_schemas.of(graph), "messages" in graph.channels
        Agent.objects.filter(name="billing").update(schemas=schemas, takes_messages=takes_messages)
        assert client.get("/agents").status_code == 200

        def send(thread="", **typed):
            form = StartForm(Agent.objects.get(name="billing"), goes_on=bool(thread))
            fields = [*form.input.fields, *form.context.fields]
            names = {each.label.replace(" ", "_"): each.input_name for each in fields}
            posted = {each.input_name: each.initial for each in fields}
            posted |= {names.get(label, label): text for label, text in typed.items()}
            posted = {
                "agent": "billing",
                "thread": thread,
                "format": "form",
                "input": "{}",
            } | posted
            return client.post("/agents/start", posted, headers={"HX-Request": "true"})

        return send

    client.force_login(people.otto)
    return offered


def started():
    return Run.objects.latest("created_at")


def test_a_typed_dicts_empty_fields_are_not_sent(offer):
    send = offer(graph_of(Research))
    assert (send().status_code, Run.objects.count()) == (422, 0)
    send(Topic="Tides\r\nand moons")
    assert (started().input, started().title) == ({"topic": "Tides\nand moons"}, "Tides and moons")


def test_a_models_fields_are_checked_and_named(offer):
    send = offer(graph_of(Order))
    answer = send(Count="0")
    assert (answer.status_code, answer["Interlock-Invalid"].count("name=input-")) == (422, 2)
    assert "Item: This is required." in answer.text
    assert "Count: This must be 1 or more." in answer.text
    send(Item="tea", Speed='"fast"')
    assert started().input == {"item": "tea", "speed": "fast"}


def test_a_field_with_an_alias_is_sent_under_the_name_that_the_graph_reads(offer):
    class Aliased(BaseModel, populate_by_name=True):
        user_name: str = Field("nobody", alias="user")

    offer(graph_of(Aliased))(User="Ann")
    assert graph_of(Aliased).invoke(started().input) == {"user_name": "Ann"}


def test_a_plain_input_is_one_field(offer):
    @entrypoint()
    def double(number: int):
        return number * 2

    offer(double)(Input="21")
    assert started().input == 21


def test_the_next_message_keeps_ones_own_context(offer, client, people):
    send = offer(graph_of(MessagesState, Context))
    send(message="Hi", User_id="lance")
    thread = started().thread_id
    assert started().context == {"user_id": "lance"}
    send(thread, message="Again", Max_tokens="100")
    assert started().context == {"user_id": "lance", "max_tokens": 100}
    client.force_login(people.ana)
    send(thread, message="Mine")
    assert started().context == {}


def test_a_default_that_may_be_a_secret_is_not_published(monkeypatch):
    monkeypatch.setenv("DATABASE_PASSWORD", "a-long-password")
    found = graph_schemas.of(graph_of(MessagesState, Context))["context"]["properties"]
    assert {name: part["default"] for name, part in found.items() if "default" in part} == {
        "user_id": "default",
        "max_tokens": 100,
    }


def test_a_schema_that_cannot_be_made_is_left_out(offer):
    class Unresolved(TypedDict):
        thing: "Missing"  # noqa: F821

    graph = graph_of(MessagesState)
    graph.context_schema = Unresolved
    assert "context" not in graph_schemas.of(graph)
    offer(graph)(message="Hi")
    assert started().title == "Hi"


@pytest.mark.parametrize(
    ("typed", "status", "words"),
    [
        ({"message": " "}, 422, "Write a message"),
        ({"message": "Hi", "Max_tokens": "many"}, 422, "Max tokens: This must be a number"),
        ({"message": "Hi", "context-0123": "x"}, 409, "fields have changed"),
        ({"format": "json", "input": "{"}, 422, "Input: This is not valid JSON"),
        ({"format": "json", "context": "[]"}, 422, "must be a JSON object"),
    ],
)
def test_bad_input_is_explained(offer, typed, status, words):
    answer = offer(graph_of(MessagesState, Context))(**typed)
    assert (answer.status_code, Run.objects.count()) == (status, 0)
    assert words in answer.text


def test_json_is_sent_as_it_is(offer):
    offer(graph_of(Order))(format="json", input='{"other": 1}', context='{"user_id": "x"}')
    assert (started().input, started().context) == ({"other": 1}, {"user_id": "x"})


def test_too_many_files_are_refused_with_the_limit(offer):
    chosen = [SimpleUploadedFile(f"{number}.txt", b"text") for number in range(101)]
    answer = offer(graph_of(MessagesState))(files=chosen)
    assert (answer.status_code, "100 files" in answer.text) == (413, True)


def test_a_large_file_is_taken_from_a_starter_up_to_the_limit(offer, client, settings):
    def upload(size):
        file = io.BytesIO(bytes(size))
        file.name = "scan.pdf"
        return send(message="Read it", files=file).status_code

    send, settings.MAX_INPUT_MB = offer(graph_of(MessagesState)), 3
    assert [upload(size) for size in (0, 2_500_000, 3_500_000, 2_000_000)] == [422, 413, 413, 200]
    input = attachments.put_back(started().thread_id, started().input)
    assert input["messages"][0]["content"][1] == {
        "type": "file",
        "base64": files.encoded(bytes(2_000_000)),
        "mime_type": "application/pdf",
        "extras": {"filename": "scan.pdf"},
    }
    client.logout()
    assert upload(2_000_000) == 401


@pytest.mark.parametrize(
    ("input", "secret", "title"),
    [
        ({"pin": "12"}, "12", "pin: {}"),
        ({"text": "Use BEGIN\nabc\nEND"}, "BEGIN\nabc\nEND", "Use {}"),
        ({"text": "." * 150 + " 4242987612345555"}, "4242987612345555", "." * 150 + " [masked:…"),
    ],
)
def test_a_title_loses_a_value_that_turns_out_to_be_masked(people, input, secret, title):
    Agent.objects.update(masks={"transfer": ["pin"]})
    run = lifecycle.start_run(person=people.otto, agent="billing", input=input)
    placeholder = masking.hide_args(run, "transfer", {"pin": secret})["pin"]
    assert started().title == title.format(placeholder)
