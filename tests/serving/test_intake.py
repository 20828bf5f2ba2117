"""A body that is too large is refused before it is read, and clients get to see that."""

import base64
import json
import socket

import httpx
import pytest

from tests.support.console import Run

MB = 2**20


def answer_to(console, target, headers, body=b""):
    """All that the server says to a request that is never finished."""
    with socket.create_connection(("127.0.0.1", console.port), timeout=20) as client:
        head = [f"{target} HTTP/1.1", "Host: localhost", f"x-api-key: {console.tokens['ana']}"]
        client.sendall("\r\n".join([*head, *headers, "", ""]).encode() + body)
        with client.makefile("rb") as answer:
            return answer.read().decode()


@pytest.mark.parametrize(
    ("target", "size", "words"),
    [
        ("POST /api/v1/runs", 25 * MB + 1, "may be 25 MB"),
        ("POST /langgraph/runs/wait?a=b", 200 * MB, "may be 25 MB"),
        ("POST /agents/start", 200 * MB, "may be 25 MB"),
        ("POST /api/v1/stops", MB + 1, "1 MB"),
        ("PUT /api/v1/runs", MB + 1, "1 MB"),
        ("POST /accounts/login/", 10**15, "1 MB"),
        ("GET /ws", MB + 1, "1 MB"),
    ],
)
def test_a_length_that_is_too_large_is_refused_with_none_of_the_body(console, target, size, words):
    headers = [f"Content-Length: {size}", "Expect: 100-continue", "Upgrade: websocket"]
    answer = answer_to(console, target, headers)
    assert answer.startswith("HTTP/1.1 413")
    assert (words in answer, "Connection: close" in answer) == (True, True)


@pytest.mark.parametrize(
    ("path", "largest"), [("/api/v1/runs", 25 * MB), ("/langgraph/threads", MB), ("/stop", MB)]
)
def test_a_body_in_chunks_is_refused_at_its_first_byte_too_many(console, path, largest):
    chunks = b"%x\r\n%b\r\n1\r\n " % (largest, b" " * largest)
    answer = answer_to(console, f"POST {path}", ["Transfer-Encoding: chunked"], chunks)
    assert answer.startswith("HTTP/1.1 413")


def test_nothing_in_a_refused_body_is_taken_for_a_request(console):
    chunks = b"%x\r\n%b\r\n0\r\n\r\n" % (MB + 1, b" " * (MB + 1))
    chunks += b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
    # Other tests share the console, and some make its agents raise.
    earlier = len(console.log)
    answer = answer_to(console, "POST /stop", ["Transfer-Encoding: chunked"], chunks)
    assert (answer.count("HTTP/1.1 "), "Traceback" in console.log[earlier:]) == (1, False)


@pytest.mark.parametrize("in_chunks", [False, True])
def test_a_client_that_sends_everything_first_still_gets_the_answer(console, in_chunks):
    headers = {} if in_chunks else {"Content-Length": str(200 * MB)}
    with httpx.Client(base_url=console.url, trust_env=False, timeout=60) as client:
        answer = client.post(
            "/api/v1/runs",
            content=(b" " * MB for _ in range(200)),
            headers=headers | {"x-api-key": console.tokens["ana"]},
        )
        assert (answer.status_code, "may be 25 MB" in answer.json()["detail"]) == (413, True)
        assert client.get("/healthz").status_code == 200


@pytest.mark.parametrize("in_chunks", [False, True])
def test_an_allowed_attachment_passes(console, in_chunks):
    file = {"type": "file", "mime_type": "application/pdf"}
    file["base64"] = base64.b64encode(bytes(3 * MB)).decode()
    message = {"role": "user", "content": [file]}
    body = json.dumps({"agent": "looking", "input": {"messages": [message]}}).encode()
    made = console.api("POST", "runs", content=iter([body]) if in_chunks else body)
    assert Run(console, made["id"], None).ending() == "succeeded"
