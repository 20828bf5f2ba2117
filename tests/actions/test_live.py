import asyncio
import uuid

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
