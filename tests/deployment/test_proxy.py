"""Real nginx, with the configuration that docs/deployment.md gives."""

import asyncio
import os
import re
import socket
import ssl
import subprocess
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from websockets.asyncio.client import connect

from tests.support import programs
from tests.support.cluster import Cluster, documented
from tests.support.console import PASSWORD, eventually, free_port


def certify(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "interlock.crt").write_bytes(certificate.public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    (folder / "interlock.key").write_bytes(private)
    return ssl.create_default_context(cafile=folder / "interlock.crt")


@contextmanager
def nginx(folder, port, web):
    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    folder.mkdir()
    trust = certify(folder)
    site = documented("nginx", "proxy_pass").replace("/etc/ssl", str(folder))
    site = re.sub(r":800\d;", f":{web.port};", site).replace(" 443 ", f" 127.0.0.1:{port} ")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    # As root, it would otherwise look for a group `nobody`, which Debian lacks.
    user = "user root;" if os.geteuid() == 0 else ""
    (folder / "nginx.conf").write_text(
        f"{user} daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}"
        f"http {{ access_log off; {paths} {site} }}"
    )
    command = [programs.nginx(), "-p", folder, "-e", "stderr", "-c", folder / "nginx.conf"]
    with subprocess.Popen(command) as process:
        try:
            eventually(listens)
            yield SimpleNamespace(url=f"https://localhost:{port}", port=port, trust=trust)
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def cluster(consoles, tmp_path_factory, django_db_modify_db_settings):
    """Of its two webs, each behind an nginx, only one has been told to trust the proxy."""
    consoles.stop_shared()
    folder, port = tmp_path_factory.mktemp("proxy"), free_port()
    with Cluster(folder, INTERLOCK_URL=f"https://localhost:{port}") as made, ExitStack() as stack:
        told, untold = made.add_web(INTERLOCK_TRUSTED_PROXIES="127.0.0.1"), made.add_web()
        made.add_worker("only", batched="kit_agents.py:batched")
        made.trusted = stack.enter_context(nginx(folder / "trusted", port, told))
        made.untrusted = stack.enter_context(nginx(folder / "untrusted", free_port(), untold))
        made.wait_until_ready()
        made.http = stack.enter_context(visitor(made.trusted))
        yield made


def visitor(proxy, address="127.0.0.2", **headers):
    transport = httpx.HTTPTransport(verify=proxy.trust, local_address=address)
    headers["Origin"] = proxy.url
    return httpx.Client(
        base_url=proxy.url, transport=transport, headers=headers, trust_env=False, timeout=30
    )


def submit(session, page, path, **fields):
    token = re.search(r'csrfmiddlewaretoken" value="(\w+)', session.get(page).text)[1]
    return session.post(path, data={"csrfmiddlewaretoken": token, **fields})


def sign_in(session, name, password=PASSWORD):
    return submit(session, "/accounts/login/", "/accounts/login/", login=name, password=password)


async def card_pushed_through(proxy, session, start):
    """Starts a run, and waits for its card on the inbox's websocket.

    The threaded client of `websockets` reads and writes one TLS socket from two threads, and loses
    about one handshake in 200 on a busy machine. The asyncio client has one thread.
    """
    cookies = "; ".join(f"{name}={value}" for name, value in session.cookies.items())
    async with (
        asyncio.timeout(60),
        connect(
            f"wss://localhost:{proxy.port}/ws?page=inbox",
            ssl=proxy.trust,
            origin=proxy.url,
            additional_headers={"Cookie": cookies},
            proxy=None,
        ) as pushes,
    ):
        await pushes.recv()
        run = start()
        card = run.card()
        while card["id"] not in await pushes.recv():
            continue
    return run, card


def test_a_reviewer_signs_in_gets_a_card_by_websocket_and_approves_it(cluster, bench):
    def start():
        return cluster.start("batched", bench.plan(bench.call("transfer", amount=1)))

    with visitor(cluster.trusted) as session:
        answer = sign_in(session, "rosa")
        assert "max-age=31536000" in answer.headers["Strict-Transport-Security"]
        assert [cookie.secure for cookie in session.cookies.jar] == [True, True]
        run, card = asyncio.run(card_pushed_through(cluster.trusted, session, start))
        submit(session, "/", f"/reviews/{card['id']}/decision", type="approve", version=1)
    assert run.results() == bench.read() == ["moved 1"]


def test_stream_events_arrive_while_the_run_is_still_going(cluster, bench):
    body = {"assistant_id": "batched", "input": bench.plan(bench.call("hold"))}
    headers = {"x-api-key": cluster.tokens["otto"]}
    with cluster.http.stream("POST", "/langgraph/runs/stream", json=body, headers=headers) as sse:
        lines = sse.iter_lines()
        assert any('"tool_call"' in line for line in lines)
        bench.pids()
        assert cluster.api("GET", "runs", params={"status": "running"})["items"]
        bench.touch("release")
        assert any("All done." in line for line in lines)


@pytest.mark.parametrize(("which", "seen"), [("trusted", "127.0.0.2"), ("untrusted", "127.0.0.1")])
def test_only_a_trusted_proxy_names_the_client_for_the_trail_and_for_throttling(
    cluster, which, seen
):
    proxy = getattr(cluster, which)
    cluster.sql("DELETE FROM interlock_cache")
    with visitor(proxy, **{"X-Forwarded-For": "192.0.2.1"}) as guesser:
        for number in range(10):
            sign_in(guesser, f"nobody{number}", "wrong")
        assert sign_in(guesser, "remy").status_code != 302
    failures = cluster.api("GET", "audit", params={"action": "person.sign_in_failed"})["items"]
    assert failures[-1]["detail"]["address"] == seen
    with visitor(proxy, "127.0.0.3") as neighbour:
        assert (sign_in(neighbour, "remy").status_code == 302) == (which == "trusted")
    cluster.sql("DELETE FROM interlock_cache")


def test_plain_http_is_redirected_except_for_the_health_checks(cluster):
    plain = cluster.webs[0].http
    assert plain.get("/runs").headers["Location"] == f"{cluster.trusted.url}/runs"
    assert [plain.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
