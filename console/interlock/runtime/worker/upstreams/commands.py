"""An MCP server that is a command, and speaks on its standard input and output.

The SDK's own transport stops only a process group, and leaves that running if the worker is killed.
"""

import asyncio
import json
import logging
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from interlock.conf.environment import Environment
from interlock.protocol.upstreams import Upstream

logger = logging.getLogger(__name__)

_WARDEN = (sys.executable, "-Pm", "interlock.runtime.processes.upstream_warden")
# Interlock's own settings and secrets, and those of the other servers.
_WITHHELD = ("INTERLOCK_", "DJANGO_SETTINGS_MODULE")
# After the grace. A process that outlasts this is stuck in the kernel.
_KILL_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where commands run, and within which limits."""

    folder: Path
    environment: Environment
    grace_seconds: float
    # Of one message from a server.
    most_bytes: int


def words_of(upstream: Upstream, environment: Environment) -> list[str]:
    program, *rest = upstream.command
    return [environment.python if program in ("python", "python3") else program, *rest]


class Command:
    def __init__(self, upstream: Upstream, site: Site) -> None:
        self._upstream, self._site = upstream, site
        self._warden: asyncio.subprocess.Process | None = None
        self._stopping: asyncio.Task[bool] | None = None
        # How it ended, such as "it exited with status 1".
        self.ending = ""

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        warden = await self._start()
        assert warden.stdin
        assert warden.stdout
        heard, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, said = anyio.create_memory_object_stream[SessionMessage]()
        async with incoming, outgoing, anyio.create_task_group() as pumps:
            pumps.start_soon(self._read, warden.stdout, heard)
            pumps.start_soon(self._write, warden.stdin, said)
            try:
                yield incoming, outgoing
            finally:
                pumps.cancel_scope.cancel()

    async def stop(self) -> bool:
        """Whether every process of it is known to be gone."""
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        return await asyncio.shield(self._stopping)

    async def _start(self) -> asyncio.subprocess.Process:
        upstream, site = self._upstream, self._site
        kept = {name: text for name, text in os.environ.items() if not name.startswith(_WITHHELD)}
        own = {name: upstream.filled(text, os.environ) for name, text in upstream.env.items()}
        order = {
            "command": words_of(upstream, site.environment),
            "env": kept | site.environment.variables | own,
            "grace_seconds": site.grace_seconds,
        }
        ours, theirs = socket.socketpair()
        with theirs:
            self._endings, self._orders = await asyncio.open_connection(sock=ours)
            self._warden = await asyncio.create_subprocess_exec(
                *_WARDEN,
                str(theirs.fileno()),
                cwd=site.folder,
                env=kept,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                limit=site.most_bytes,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._orders.write(f"{json.dumps(order)}\n".encode())
        return self._warden

    async def _stop(self) -> bool:
        if self._warden is None:
            return True
        said = b""
        with suppress(OSError):
            self._orders.write_eof()
        with suppress(OSError):
            async with asyncio.timeout(self._site.grace_seconds + _KILL_SECONDS):
                said = await self._endings.readline()
        self._orders.close()
        assert self._warden.stdin
        self._warden.stdin.close()
        self.ending = self.ending or said.decode(errors="replace").strip()
        return bool(said)

    async def _read(
        self, output: asyncio.StreamReader, heard: ObjectSendStream[SessionMessage | Exception]
    ) -> None:
        async with heard:
            try:
                async for line in output:
                    if message := self._parsed(line):
                        await heard.send(message)
            except ValueError:
                self.ending = "it sent a message far over INTERLOCK_MAX_RESULT_MB"
            except anyio.BrokenResourceError:
                pass

    def _parsed(self, line: bytes) -> SessionMessage | None:
        try:
            text = line.decode(errors="replace")
            return SessionMessage(jsonrpc_message_adapter.validate_json(text, by_name=False))
        except ValueError:
            logger.warning("The MCP server %s wrote a line that is not MCP.", self._upstream.name)
            return None

    async def _write(
        self, pipe: asyncio.StreamWriter, said: ObjectReceiveStream[SessionMessage]
    ) -> None:
        # If the server has gone, `_read` notices.
        with suppress(OSError):
            async with said:
                async for each in said:
                    text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                    pipe.write(f"{text}\n".encode())
                    await pipe.drain()
