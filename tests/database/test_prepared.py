import uuid

import pytest

from interlock.database import prepared
from interlock.models import Person, Run
from tests.support import rows


@prepared.query
def named(name: str):
    return Person.objects.filter(username=name).exclude(username__startswith="100%")


@prepared.query
def with_thread(run_id: uuid.UUID):
    return Run.objects.filter(pk=run_id).select_related("thread")


@pytest.mark.parametrize("name", ["", "%", "%s", "ana' OR ''='", "an_", "ana\0"])
def test_an_argument_is_only_ever_a_value(people, name):
    assert named("ana") == [people.ana]
    assert named(name) == []


def test_a_row_reads_as_django_would_read_it(people):
    run_id = rows.queued(people.otto).pk
    [ours], theirs = with_thread(run_id), Run.objects.get(pk=run_id)
    for one, other in (ours, theirs), (ours.thread, theirs.thread):
        for field in one._meta.concrete_fields:
            assert getattr(one, field.attname) == getattr(other, field.attname), field.name


def test_a_query_that_computes_with_its_argument_is_refused(people):
    @prepared.query
    def shouted(name: str):
        return Person.objects.filter(username=f"{name}!")

    with pytest.raises(TypeError, match="does more with an argument"):
        shouted("ana")


def test_a_write_stores_its_fields_as_django_would_and_leaves_the_others(people):
    write = prepared.Write(
        "UPDATE interlock_run SET title = %(title)s, output = %(output)s WHERE id = %(id)s"
    )
    ours, theirs = rows.queued(people.otto), rows.queued(people.otto)
    for run in ours, theirs:
        run.title, run.output, run.error = "100%s \0 '", {"b": "\ud800", "a": None}, "not saved"
    write(ours)
    theirs.save(update_fields=["title", "output"])
    stored = Run.objects.values_list("title", "output", "error")
    assert stored.get(pk=ours.pk) == stored.get(pk=theirs.pk)
    assert stored.get(pk=ours.pk)[1:] == (ours.output, "")
