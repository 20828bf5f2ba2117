"""Real HTTP and gRPC clients get an error status from a loopback server."""

import asyncio
import json
import socket
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import anthropic
import botocore.config
import botocore.session
import grpc
import httpx
import openai
import pytest
import requests
import slack_sdk
import stripe
import urllib3
from google.api_core import exceptions as google
from google.api_core import grpc_helpers

from interlock.protocol.error_classes import Evidence, evidence

FAILED, IN_DOUBT, UNRECOGNISED = Evidence


class Answering(BaseHTTPRequestHandler):
    """The path begins with the status, and then may have Slack's word for the error."""

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, _, word = self.path.split("/")[1].partition("-")
        body = json.dumps({"ok": False, "error": word or {"message": "no"}}).encode()
        self.send_response(int(status))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Answering) as serving:
        threading.Thread(target=serving.serve_forever).start()
        yield f"http://127.0.0.1:{serving.server_port}"
        serving.shutdown()


@pytest.fixture
def closed():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def with_aiohttp(url):
    async def post():
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            await session.post(url)

    asyncio.run(post())


def with_urllib(url):
    try:
        urllib.request.urlopen(url, b"")
    except urllib.error.HTTPError as error:
        error.close()
        raise


def with_urllib3(url):
    retries = urllib3.Retry(0, status_forcelist=range(400, 600), allowed_methods=None)
    with urllib3.PoolManager() as pool:
        pool.request("POST", url, retries=retries)


def with_botocore(url):
    config = botocore.config.Config(retries={"total_max_attempts": 1})
    keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b", "aws_session_token": "c"}
    client = botocore.session.Session().create_client(
        "sqs", "eu-west-1", endpoint_url=url, config=config, **keys
    )
    try:
        client.create_queue(QueueName="q")
    finally:
        client.close()


def with_openai(url):
    with openai.OpenAI(base_url=url, api_key="k", max_retries=0) as client:
        client.embeddings.create(model="m", input="i")


def with_anthropic(url):
    with anthropic.Anthropic(base_url=url, api_key="k", max_retries=0) as client:
        client.messages.create(model="m", max_tokens=1, messages=[])


def with_stripe(url):
    client = stripe.StripeClient("k", base_addresses={"api": url}, max_network_retries=0)
    client.v1.refunds.create()


def with_google(url):
    raise google.from_http_response(requests.post(url))


def with_slack(url):
    slack_sdk.WebClient("k", base_url=f"{url}/", retry_handlers=[]).api_call("chat.postMessage")


CLIENTS = {
    "httpx": lambda url: httpx.post(url).raise_for_status(),
    "requests": lambda url: requests.post(url).raise_for_status(),
    "urllib": with_urllib,
    "urllib3": with_urllib3,
    "aiohttp": with_aiohttp,
    "botocore": with_botocore,
    "openai": with_openai,
    "anthropic": with_anthropic,
    "stripe": with_stripe,
    "google": with_google,
    "slack": with_slack,
}


def judged(call, *args, **options):
    with pytest.raises(Exception, match=r"|") as raised:
        call(*args, **options)
    return evidence(raised.value)


@pytest.mark.parametrize("client", CLIENTS)
def test_5xx_and_408_are_in_doubt_and_other_4xx_have_failed(client, server):
    expected = dict.fromkeys([408, 500, 501, 502, 503, 504], IN_DOUBT)
    expected |= dict.fromkeys([400, 404, 409, 429], FAILED)
    assert {
        status: judged(CLIENTS[client], f"{server}/{status}") for status in expected
    } == expected


@pytest.mark.parametrize("client", CLIENTS)
def test_a_refused_connection_has_failed(client, closed):
    assert judged(CLIENTS[client], f"http://{closed}") == FAILED


def test_a_redirect_may_follow_a_success(server):
    assert judged(CLIENTS["httpx"], f"{server}/303") == UNRECOGNISED


def test_slack_says_what_went_wrong_under_status_200(server):
    assert judged(with_slack, f"{server}/200-channel_not_found") == FAILED
    assert judged(with_slack, f"{server}/200-internal_error") == IN_DOUBT


@pytest.fixture
def grpc_server():
    released = threading.Event()

    def answer(request, context):
        if request == b"hang":
            released.wait()
        elif request == b"die":
            serving.stop(0)
            released.wait()
        else:
            context.abort(grpc.StatusCode[request.decode()], "no")
        return b""

    with ThreadPoolExecutor(2) as threads:
        methods = {"Pay": grpc.unary_unary_rpc_method_handler(answer)}
        serving = grpc.server(threads, [grpc.method_handlers_generic_handler("Bank", methods)])
        port = serving.add_insecure_port("127.0.0.1:0")
        serving.start()
        yield f"127.0.0.1:{port}"
        released.set()
        serving.stop(0).wait()


@pytest.mark.parametrize(
    "wrap", [lambda call: call, grpc_helpers.wrap_errors], ids=["grpc", "google"]
)
def test_grpc_is_in_doubt_once_the_request_has_left(wrap, grpc_server, closed):
    def pay(address, request, timeout=30):
        with grpc.insecure_channel(address) as channel:
            return judged(wrap(channel.unary_unary("/Bank/Pay")), request, timeout=timeout)

    assert pay(closed, b"") == FAILED
    for code in (b"INVALID_ARGUMENT", b"PERMISSION_DENIED", b"RESOURCE_EXHAUSTED"):
        assert pay(grpc_server, code) == FAILED
    assert pay(grpc_server, b"hang", timeout=0.2) == IN_DOUBT
    for code in (b"UNAVAILABLE", b"INTERNAL", b"CANCELLED", b"die"):
        assert pay(grpc_server, code) == IN_DOUBT
