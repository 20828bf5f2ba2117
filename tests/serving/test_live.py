import asyncio
import socket
import uuid
from types import SimpleNamespace

import redis
from channels.layers import get_channel_layer
from django.db import connection

from interlock import live
from tests.support.console import eventually


def test_a_hint_reaches_a_member_of_the_channel_layers_group(committed, monkeypatch):
    """`live` publishes in the layer's own format, which is not a public one."""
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

    monkeypatch.setattr(live._outlet, "_waiting", [])
    assert asyncio.run(listen())["hints"] == [
        {"type": "run.changed", "run_id": str(run_id), "inbox": False}
    ]


def test_a_redis_that_hangs_is_left_alone_for_a_while(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = redis.Redis(*silent.getsockname(), socket_timeout=0.05, retry=None)
        asked = []
        monkeypatch.setattr(live, "_client", lambda: asked.append(1) or client)
        outlet = live._Outlet()
        for _ in range(3):
            outlet.add([{"type": "anything"}])
        client.close()
    assert asked == [1]


def test_progress_goes_out_in_one_batch_and_an_ending_does_not_wait(monkeypatch):
    sent = []
    client = SimpleNamespace(publish=lambda _, message: sent.append(message))
    monkeypatch.setattr(live, "_client", lambda: client)
    monkeypatch.setattr(live, "_BATCH_SECONDS", 1)
    one, two = ({"type": "run.changed", "run_id": name} for name in "12")
    ending, outlet = {"type": "leg.changed", "run_id": "1"}, live._Outlet()
    for hint in (one, two, one, ending, two):
        outlet.add([hint])
    eventually(lambda: len(sent) == 2)
    batches = [get_channel_layer().deserialize(message)["hints"] for message in sent]
    assert batches == [[one, two, ending], [two]]
