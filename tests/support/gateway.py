"""MCP clients of the gateway, and the servers behind it."""

import asyncio
import json
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.console import Run, eventually

ACCEPT = {"accept": "application/json, text/event-stream"}


class Agent:
    """A service's agent, on a thread of its own. It calls through the official Python client."""

    def __init__(self, console, service="shop"):
        self.console, self.thread = console, uuid.uuid4().hex
        self.headers = {
            "authorization": f"Bearer {console.tokens[service]}",
            "interlock-thread": self.thread,
        }

    async def _using(self, server, use, mode):
        url = f"{self.console.url}/mcp/{server}"
        async with (
            httpx2.AsyncClient(headers=self.headers, trust_env=False, timeout=120) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            return await use(client)

    def use(self, server, use, mode="auto"):
        return asyncio.run(self._using(server, use, mode))

    def call(self, server, tool, mode="auto", on_progress=None, **args):
        def call(client):
            return client.call_tool(tool, args, progress_callback=on_progress)

        return self.use(server, call, mode)

    def begin(self, *what, **args):
        """The call's future."""
        pool = ThreadPoolExecutor(1)
        try:
            return pool.submit(self.call, *what, **args)
        finally:
            pool.shutdown(wait=False)

    def post(self, server, message, **headers):
        path, headers = f"/mcp/{server}", ACCEPT | self.headers | headers
        return self.console.http.post(path, json=message, headers=headers, timeout=120)

    @contextmanager
    def connection(self, server, tool, headers=(), **args):
        """A call whose connection is dropped at the end of the block."""
        message = request("tools/call", name=tool, arguments=args, _meta={"progressToken": 1})
        url, headers = f"{self.console.url}/mcp/{server}", ACCEPT | self.headers | dict(headers)
        with (
            httpx.Client(trust_env=False, timeout=120) as http,
            http.stream("POST", url, json=message, headers=headers) as response,
        ):
            yield response

    def runs(self):
        query = """
            SELECT run.id, thread_id FROM interlock_run AS run
            JOIN interlock_thread AS thread ON thread.id = thread_id
            WHERE thread.metadata::jsonb ->> 'name' = %s ORDER BY run.created_at
        """
        return [Run(self.console, *map(str, row)) for row in self.console.sql(query, self.thread)]

    @property
    def run(self):
        return eventually(self.runs, 90)[-1]

    def has_left(self):
        """Whether the web process has noticed that no request of this thread has a caller."""
        query = """
            SELECT 1 FROM interlock_gatewayrequest WHERE run_id = %s
            AND (wanted_until IS NOT NULL OR expires_at > now() + interval '1 minute')
        """
        return not self.console.sql(query, self.run.id)


def wait_until_served(console):
    """A worker that is ready has yet to load the MCP library, and to start the commands."""
    console.wait_until_ready()
    eventually(lambda: '"tools"' in Agent(console).post("desk", request("tools/list")).text, 120)


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def result_of(response):
    events = [line[5:] for line in response.iter_lines() if line.startswith("data:")]
    return json.loads(events[-1])["result"]


def said(result):
    return "\n".join(block.text for block in result.content)


@contextmanager
def http_server(folder, port):
    def listens():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/", trust_env=False).status_code

    with subprocess.Popen([sys.executable, "desk.py", str(port)], cwd=folder) as process:
        try:
            eventually(listens, 120)
            yield process
        finally:
            process.kill()
