import uuid

import pytest
from django.db.models.functions import Now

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


def test_saving_some_fields_leaves_the_others_and_reads_the_time_back(people):
    run = rows.queued(people.otto)
    before, run.title, run.error, run.status_at = run.status_at, "New", "not saved", Now()
    run.save(update_fields=["title", "status_at"])
    stored = Run.objects.get(pk=run.pk)
    assert (stored.title, stored.status_at) == ("New", run.status_at)
    assert not stored.error
    assert run.status_at > before
