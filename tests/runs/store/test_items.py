import pytest
from django.db import connection

from interlock.accounts.people import add_person
from interlock.governance.masks import masking as thread_masking
from interlock.models import Agent, AuditEntry, StoreWriter, Worker
from interlock.protocol.embedding import Index
from interlock.protocol.errors import Conflict, Forbidden, Invalid
from interlock.protocol.states import Role
from interlock.runs.store import embeddings, reading, vector_table, writing
from interlock.runtime.worker import embedding
from tests.support import rows, store_tables

CARD = "4242987612345555"


@pytest.fixture(autouse=True)
def tables(people):
    store_tables.create()


def put(person, path, value=None, key="first"):
    writing.put(person=person, namespace=path.split("/"), key=key, value=value or {})


def found(person, path="", filter=None, query="", offset=0):
    prefix = path.split("/") if path else []
    return reading.search(person, prefix, filter=filter or {}, query=query, limit=9, offset=offset)


def paths(items):
    return sorted("/".join(item.namespace) for item in items)


def listed(person, prefix=(), suffix=(), max_depth=None):
    namespaces = reading.list_namespaces(
        person, prefix=[*prefix], suffix=[*suffix], max_depth=max_depth, limit=9, offset=0
    )
    return ["/".join(labels) for labels in namespaces]


def test_a_requester_has_only_the_namespaces_under_their_name(people):
    others = ["notes/quinn", "users", "users/otto/quinn", "users/quinn2", "users/quinn-x/a"]
    own = ["users/quinn", "users/quinn/notes"]
    for path in others:
        put(people.otto, path)
        with pytest.raises(Forbidden):
            put(people.quinn, path)
        with pytest.raises(Forbidden):
            reading.get(people.quinn, path.split("/"), "first")
        with pytest.raises(Forbidden):
            writing.delete(person=people.quinn, namespace=path.split("/"), key="first")
    for path in own:
        put(people.quinn, path)
    assert paths(found(people.quinn)) == paths(found(people.quinn, "users")) == own
    assert listed(people.quinn) == listed(people.quinn, prefix=["*", "*"]) == own
    assert paths(found(people.aldo)) == sorted(others + own)
    with pytest.raises(Forbidden):
        put(people.rosa, "users/rosa")


def test_no_name_reaches_into_the_namespaces_of_another(people):
    dotted, wild = (
        add_person(n, roles=[Role.REQUESTER], password=None) for n in ("quinn.a", "q_inn")
    )
    put(people.quinn, "users/quinn/a")
    put(dotted, "users/quinn:a")
    assert (paths(found(dotted)), found(wild)) == (["users/quinn:a"], [])


def test_writes_are_on_the_record(people):
    put(people.otto, "notes", {"likes": "tea"})
    for _ in range(2):
        writing.delete(person=people.ana, namespace=["notes"], key="first")
    Agent.objects.update(masks={"transfer": ["card"]})
    put(people.otto, "notes", {"card": CARD})
    first, deleted, last = AuditEntry.objects.filter(action__startswith="store.").order_by("seq")
    assert first.detail == {"namespace": ["notes"], "key": "first", "value": {"likes": "tea"}}
    assert (deleted.action, deleted.actor) == ("store.deleted", "ana")
    assert last.detail["value"].startswith("[digest:")


@pytest.mark.parametrize(
    ("filter", "expected"),
    [
        ({"n": 9}, ["nine"]),
        ({"n": {"$gt": 9}}, ["ten"]),
        ({"n": {"$gte": 9, "$lt": 10}}, ["nine"]),
        ({"n": {"$ne": 9}}, ["nested", "ten", "text"]),
        ({"n": {"$lte": "a"}}, ["text"]),
        ({"n": {"deep": True}}, ["nested"]),
    ],
)
def test_a_filter_compares_values_of_one_type(people, filter, expected):
    for path, n in {"nine": 9, "ten": 10, "text": "99", "nested": {"deep": True}}.items():
        put(people.otto, path, {"n": n})
    assert paths(found(people.otto, filter=filter)) == expected


def test_namespaces_are_listed_by_whole_labels(people):
    for path in ("a/b/c", "a/bb/c", "a/b", "aa/c"):
        put(people.otto, path)
    assert listed(people.otto, prefix=["a", "b"]) == ["a/b", "a/b/c"]
    assert listed(people.otto, prefix=["a"], suffix=["*", "c"]) == ["a/b/c", "a/bb/c"]
    assert listed(people.otto, max_depth=1) == ["a", "aa"]


@pytest.mark.parametrize(
    "given",
    [
        {"path": "a.b"},
        {"path": "a//b"},
        {"path": "langgraph"},
        {"key": "a\0"},
        {"key": "é" * 1001},
        {"value": {"text": "a\0"}},
        {"value": {"text": "[masked:0123456789abcdef]"}},
    ],
)
def test_what_the_store_cannot_hold_is_refused(people, given):
    with pytest.raises(Invalid):
        put(people.otto, **{"path": "notes"} | given)
    assert found(people.otto) == []


def test_masked_values_are_neither_shown_nor_found_nor_confirmed(people):
    run = rows.queued(people.otto)
    run.masks = {"transfer": ["card"]}
    placeholder = thread_masking.hide_args(run, "transfer", {"card": CARD})["card"]
    for prefix in ("noted", "older"):
        store_tables.insert(prefix, "first", {"text": f"Use {CARD}", "kind": "note"})
    StoreWriter.objects.create(prefix="noted", key="first", thread_id=run.thread_id)
    put(people.quinn, "users/quinn", {"text": f"Use {CARD}", "kind": "note"})

    texts = {item.namespace[0]: item.value["text"] for item in found(people.ana)}
    masked = f"Use {placeholder}"
    assert texts == {"noted": masked, "older": masked, "users": f"Use {CARD}"}
    guess = {"text": {"$gte": "Use 42"}}
    assert paths(found(people.ana, filter=guess)) == ["users/quinn"]
    assert found(people.ana, filter=guess, offset=1) == []


def test_where_the_index_cannot_be_made_a_warning_and_each_query_say_so(people, monkeypatch):
    monkeypatch.setattr(embedding, "through_outages", lambda action, *args: action(*args))
    catalogue = rows.catalogue()
    with connection.cursor() as cursor:
        # The machine's Postgres may have pgvector, which this role could not enable.
        cursor.execute("CREATE ROLE unprivileged; SET LOCAL ROLE unprivileged")
        problem = vector_table.prepare()
        cursor.execute("RESET ROLE")
    assert "needs the pgvector extension" in problem
    monkeypatch.setattr(vector_table, "prepare", lambda: problem)
    assert not embedding.prepare_index(Index("a:b", 3), catalogue)
    [warning] = catalogue.warnings
    put(people.otto, "notes", {"text": "tea"})
    with pytest.raises(Conflict) as refused:
        found(people.otto, query="tea")
    assert (refused.value.message, paths(found(people.otto))) == (warning, ["notes"])


def test_without_a_worker_no_item_is_stored_unindexed(people):
    embeddings.publish(["billing"], "")
    Worker.objects.all().delete()
    with pytest.raises(embeddings.NotEmbedded, match="No worker is running"):
        put(people.otto, "notes", {"text": "tea"})
    assert found(people.otto) == []
