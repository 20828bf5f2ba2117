"""A mail server and a web server on loopback, which keep what they are sent."""

import base64
import email
import email.policy
import ipaddress
import json
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from standardwebhooks.webhooks import Webhook

from tests.support.console import free_port

SECRET = "whsec_" + base64.b64encode(b"thirty-two bytes of signing key!").decode()


@dataclass
class Post:
    path: str
    headers: dict
    body: bytes
    at: float = field(default_factory=time.monotonic)

    @property
    def json(self):
        return json.loads(self.body)

    def verified(self, secret=SECRET):
        return Webhook(secret).verify(self.body, self.headers)


class Receiver(ThreadingHTTPServer):
    """By the first part of the path, `answers` has a status, "hang", or a JSON body for a 200.
    A failure comes with `retry_after`, if that is set. A body over `most_bytes` is not kept."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.host = f"127.0.0.1:{self.server_port}"
        self.posts, self.answers, self.closing = [], {}, threading.Event()
        self.retry_after = self.most_bytes = None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def at(self, name, about=""):
        return [p for p in self.posts if p.path.startswith(f"/{name}") and about.encode() in p.body]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = self.server.answers.get(self.path.split("/")[1], 200)
        if self.server.most_bytes and len(body) > self.server.most_bytes:
            answer = 413
        else:
            self.server.posts.append(Post(self.path, dict(self.headers), body))
        if answer == "hang":
            self.server.closing.wait()
            return
        # As a real server's error page might, this repeats the URL and its token.
        said = b"ok" if answer == 200 else self.path.encode()
        if isinstance(answer, dict):
            answer, said = 200, json.dumps(answer).encode()
        with suppress(OSError):
            self.send_response(answer)
            if answer != 200 and self.server.retry_after is not None:
                self.send_header("retry-after", self.server.retry_after)
            self.send_header("location", "/elsewhere")
            self.send_header("content-length", str(len(said)))
            self.end_headers()
            self.wfile.write(said)

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Mailbox:
    def __init__(self):
        self.port, self.mail = free_port(), []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such user"
        if (name := address.partition("@")[0]).isdigit():
            return f"{name} As the address asks"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.mail.append((envelope.rcpt_tos, message))
        return "250 OK"

    def about(self, text):
        return [(to, message) for to, message in self.mail if text in message.get_content()]

    @property
    def variables(self):
        return {
            "INTERLOCK_EMAIL_HOST": "127.0.0.1",
            "INTERLOCK_EMAIL_PORT": str(self.port),
            "INTERLOCK_EMAIL_SECURITY": "none",
            "INTERLOCK_EMAIL_FROM": "interlock@example.com",
        }


@contextmanager
def mail_server(**options):
    box = Mailbox()
    controller = Controller(box, hostname="127.0.0.1", port=box.port, ready_timeout=30, **options)
    controller.start()
    try:
        yield box
    finally:
        controller.stop()


def certificate(file):
    """Writes a certificate for 127.0.0.1, and returns a server's context that presents it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=loopback")
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    made = (
        x509.CertificateBuilder(name, name, key.public_key(), 1)
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    file.write_bytes(made.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context
