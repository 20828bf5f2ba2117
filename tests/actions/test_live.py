import asyncio
import socket
import uuid

import redis
from channels.layers import get_channel_layer
from django.db import connection

from interlock import live


def test_a_hint_reaches_a_member_of_the_channel_layers_group(committed):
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

    assert asyncio.run(listen())["hints"] == [
        {"type": "run.changed", "run_id": str(run_id), "inbox": False}
    ]


def test_a_redis_that_hangs_is_left_alone_for_a_while(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = redis.Redis(*silent.getsockname(), socket_timeout=0.05, retry=None)
        asked = []
        monkeypatch.setattr(live, "_client", lambda: asked.append(1) or client)
        monkeypatch.setattr(live._Hints, "shunned_until", 0.0)
        for _ in range(3):
            live._Hints([{"type": "anything"}]).publish()
        client.close()
    assert asked == [1]
