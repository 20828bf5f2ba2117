import asyncio
import itertools
import uuid
from types import SimpleNamespace

import pytest
from channels.layers import get_channel_layer
from django.db import connection, transaction

from interlock import live
from tests.support.console import eventually


def test_a_hint_reaches_a_member_of_the_channel_layers_group(committed):
    run_id = uuid.uuid4()

    def send():
        live.run_changed(run_id)
        connection.close()

    async def listen():
        layer = get_channel_layer()
        channel = await layer.new_channel()
        await layer.group_add(live.GROUP, channel)
        await asyncio.to_thread(send)
        try:
            return await asyncio.wait_for(layer.receive(channel), 20)
        finally:
            await layer.flush()

    eventually(lambda: not live._outlet._is_sending)
    assert asyncio.run(listen())["hints"] == [
        {"type": "run.changed", "run_id": str(run_id), "inbox": False}
    ]


@pytest.fixture
def layer(monkeypatch):
    """Stands where the channel layer does, for an outlet of the test's own."""
    eventually(lambda: not live._outlet._is_sending)
    layer = SimpleNamespace(sent=[], hangs=False, outlet=live._Outlet())

    async def group_send(group, message):
        layer.sent.append(message["hints"])
        while layer.hangs:
            await asyncio.sleep(0.01)

    layer.group_send = group_send
    monkeypatch.setattr(live, "get_channel_layer", lambda: layer)
    yield layer
    layer.hangs = False
    layer.outlet._is_urgent.set()
    eventually(lambda: not layer.outlet._is_sending)


def test_a_commit_does_not_wait_for_its_hint_and_a_rollback_sends_none(
    committed, layer, monkeypatch
):
    monkeypatch.setattr(live, "_outlet", layer.outlet)
    monkeypatch.setattr(live, "_REDIS_SECONDS", 3600)
    layer.hangs = True
    with transaction.atomic():
        live.person_changed(1)
        transaction.set_rollback(True)
    with transaction.atomic():
        live.person_changed(2)
    assert eventually(lambda: layer.sent) == [[{"type": "person.changed", "person_id": 2}]]
    assert layer.outlet._is_sending


def test_a_redis_that_hangs_holds_up_no_later_hint(layer):
    layer.hangs = True
    first, second, third = ({"type": "leg.changed", "run_id": name} for name in "123")
    layer.outlet.add([first])
    eventually(lambda: layer.sent)
    layer.outlet.add([second])
    layer.outlet.add([third])
    eventually(lambda: list(itertools.chain(*layer.sent)) == [first, second, third])


def test_progress_goes_out_in_one_batch_and_an_ending_does_not_wait(layer, monkeypatch):
    monkeypatch.setattr(live, "_BATCH_SECONDS", 600)
    one, two = ({"type": "run.changed", "run_id": name} for name in "12")
    ending = {"type": "leg.changed", "run_id": "1"}
    for hint in (one, two, one, ending):
        layer.outlet.add([hint])
    assert eventually(lambda: layer.sent) == [[one, two, ending]]


def test_progress_goes_out_without_an_ending_too(layer):
    layer.outlet.add([progress := {"type": "run.changed", "run_id": "1"}])
    assert eventually(lambda: layer.sent) == [[progress]]
