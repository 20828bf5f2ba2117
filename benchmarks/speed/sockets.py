"""From a pause's commit until its card has reached each of 200 reviewers' inboxes."""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.typing import Origin

from benchmarks.speed.common import AGENT, p95, said
from tests.support.console import Console

_SOCKETS, _PAUSES, _CARDS_OPEN = 200, 30, 10
# Signing 200 people in by their passwords would take minutes.
_SIGN_IN = f"""
import django, json
django.setup()
from django.test import Client
from interlock.accounts import people
cookies = []
for number in range({_SOCKETS}):
    client = Client()
    person = people.add_person(f"r{{number}}", roles=[people.Role.REVIEWER], password=None)
    client.force_login(person)
    cookies.append(client.cookies.output(attrs=[], header="").strip())
print(json.dumps(cookies))
"""


async def _arrival(socket: ClientConnection, count: int) -> float:
    """By the wall clock, as the pause's time is."""
    while f'hx-swap-oob="innerHTML">{count}</span>' not in str(await socket.recv()):
        pass
    return time.time()


async def _pauses(console: Console, cookies: list[str]) -> list[float]:
    cards = [console.start(AGENT, said("pay")).card()["id"] for _ in range(_CARDS_OPEN)]
    samples: list[float] = []
    async with AsyncExitStack() as stack:
        sockets = [
            await stack.enter_async_context(
                connect(
                    f"ws://127.0.0.1:{console.port}/ws?page=inbox&review={cards[n % len(cards)]}",
                    origin=Origin(console.url),
                    additional_headers={"Cookie": cookie},
                    proxy=None,
                )
            )
            for n, cookie in enumerate(cookies)
        ]
        await asyncio.gather(*(_arrival(socket, len(cards)) for socket in sockets))
        for count in range(len(cards) + 1, len(cards) + _PAUSES + 1):
            await asyncio.sleep(0.5)
            arrivals = asyncio.gather(*(_arrival(socket, count) for socket in sockets))
            run = await asyncio.to_thread(console.start, AGENT, said("pay"))
            times = await arrivals
            [(paused,)] = console.sql("SELECT status_at FROM interlock_run WHERE id = %s", run.id)
            samples += [moment - paused.timestamp() for moment in times]
    return samples


def measure(console: Console, folder: Path) -> dict[str, Any]:
    environment = console.env | {"DJANGO_SETTINGS_MODULE": "interlock.settings"}
    cookies = json.loads(subprocess.check_output([sys.executable, "-c", _SIGN_IN], env=environment))
    return {"pause_to_card_p95_ms": round(1000 * p95(asyncio.run(_pauses(console, cookies))))}
