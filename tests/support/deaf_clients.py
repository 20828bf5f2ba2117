"""Clients that ask for something, and then read only when they are told to."""

import http.client
import socket
from pathlib import Path


def ask(console, path, headers):
    """Its buffer is small, so the kernel takes little on its behalf."""
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16_384)
    client.settimeout(60)
    client.connect(("127.0.0.1", console.port))
    headers = {"Host": f"127.0.0.1:{console.port}"} | headers
    lines = [f"GET {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    client.sendall("\r\n".join([*lines, "", ""]).encode())
    return client


def stream(console, run, query="", who="ana"):
    """`run` is as the SDK gives it."""
    path = f"/langgraph/threads/{run['thread_id']}/runs/{run['run_id']}/stream?{query}"
    return ask(console, path, {"x-api-key": console.tokens[who]})


def page_socket(console, cookie, query):
    headers = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
        "Origin": console.url,
        "Cookie": cookie,
    }
    return ask(console, f"/ws?{query}", headers)


def status_of(client):
    """Waits for the answer to begin, and leaves it unread."""
    return int(client.recv(12, socket.MSG_PEEK | socket.MSG_WAITALL)[9:])


def answer_to(client):
    answer = http.client.HTTPResponse(client)
    answer.begin()
    return answer


def still_served(web, clients):
    """How many of their connections the web process has."""
    ports = {each.raddr.port for each in web.net_connections("tcp") if each.raddr}
    return sum(client.getsockname()[1] in ports for client in clients)


def kept_on_disk(web):
    """The sizes of the files without a name that it has open."""
    sizes = []
    for link in Path(f"/proc/{web.pid}/fd").iterdir():
        try:
            if str(link.readlink()).endswith(" (deleted)"):
                sizes.append(link.stat().st_size)
        except FileNotFoundError:
            continue
    return sizes
