"""For tests of agents that run elsewhere: the people's side of a thread, and a faulty network."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support.console import eventually

_RUNS = """
    SELECT run.id::text FROM interlock_run AS run JOIN interlock_thread AS t ON t.id = thread_id
    WHERE t.metadata::json->>'name' = %s
"""


def add_service(console, name):
    added = console.command("service", "add", name)
    assert added.returncode == 0, added.stderr
    console.tokens[name] = console.command("token", "create", name).stdout.strip()


class Desk:
    """What people see and decide of the thread that a caller has named."""

    def __init__(self, console, thread):
        self.console, self.thread = console, thread

    def list(self, what, **filters):
        return [
            item
            for (run,) in self.console.sql(_RUNS, self.thread)
            for item in self.console.api("GET", what, params={"run": run, **filters})["items"]
        ]

    def card(self):
        [only] = eventually(lambda: self.list("reviews", status="pending"), 90)
        return only

    def decide(self, type, **more):
        return self.console.decide(self.card(), type, who="ana", **more)

    def statuses(self):
        return sorted(effect["status"] for effect in self.list("effects"))


class FaultyProxy(ThreadingHTTPServer):
    """Passes requests on to a console. By the last word of their path, `faults` has what befalls
    the next ones: None for nothing, "lose" to lose the answer, or a status and a body to answer."""

    def __init__(self, console, **faults):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.console, self.faults = console, {word: iter(each) for word, each in faults.items()}
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        fault = next(self.server.faults.get(self.path.rpartition("/")[2], iter(())), None)
        if isinstance(fault, tuple):
            answer = httpx.Response(fault[0], text=json.dumps(fault[1]))
        else:
            headers = {name: self.headers[name] for name in ("authorization", "content-type")}
            answer = self.server.console.http.post(self.path, content=body, headers=headers)
        if fault != "lose":
            self.send_response(answer.status_code)
            self.send_header("content-length", str(len(answer.content)))
            self.end_headers()
            self.wfile.write(answer.content)

    def log_message(self, *_):
        pass
