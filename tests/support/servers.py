"""PgBouncer and a Redis with TLS, on loopback, and a Postgres with a standby."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from unittest import mock

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from psycopg.conninfo import conninfo_to_dict

from interlock.conf import variables
from interlock.local import parts, services
from tests.support import programs
from tests.support.console import eventually, free_port

_NOBODY = 65534


@contextmanager
def _serving(command, port):
    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(list(map(str, command))) as process:
        try:
            eventually(listens)
            yield
        finally:
            process.kill()


@contextmanager
def postgres(folder, standby_of=None):
    """The private Postgres of a new data folder. Yields its process and its address."""
    folder.mkdir(mode=0o700)
    if standby_of:
        copy = [programs.postgres_tools() / "pg_basebackup", "--dbname", standby_of]
        copy += ["--pgdata", folder / "postgres/data", "--write-recovery-conf"]
        subprocess.run([*copy, "--checkpoint=fast", "--no-sync"], check=True)
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", str(_NOBODY), folder / "postgres/data"], check=True)
    with (folder / "parts.lock").open("w") as lock, ExitStack() as stack:
        with mock.patch.dict(os.environ, INTERLOCK_DATA_DIR=str(folder)):
            server, url = services.postgres(lock.fileno()), variables.private_database_url()
            process = server.start()
            stack.callback(parts.stop, [server], 10)
            server.wait_until(services.postgres_is_ready)
        yield process, url


@contextmanager
def pgbouncer(folder, database_url, mode):
    """Yields the address of the same database, through it."""
    server, port = conninfo_to_dict(database_url), free_port()
    (folder / "users.txt").write_text('"interlock" "hunter2"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={server['host']} port={server['port']}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = scram-sha-256\nauth_file = {folder}/users.txt\n"
        f"pool_mode = {mode}\ndefault_pool_size = 80\n"
    )
    # It refuses to run as root, as Postgres does, and is started in the same way.
    user = [_NOBODY, _NOBODY] if os.geteuid() == 0 else [-1, -1]
    launch = [sys.executable, "-Pm", "interlock.local.launch", os.getpid(), 9, *user]
    with _serving([*launch, programs.pgbouncer(), folder / "pgbouncer.ini"], port):
        yield f"postgresql://interlock:hunter2@127.0.0.1:{port}/{server['dbname']}"


@contextmanager
def tls_redis(folder, program):
    """Yields its port. Its certificate is for localhost, from the authority in `ca.pem`."""
    certify(folder)
    port = free_port()
    settings = {"bind": "127.0.0.1", "port": 0, "tls-port": port, "tls-auth-clients": "no"}
    settings |= {"tls-cert-file": folder / "server.pem", "tls-key-file": folder / "server.key"}
    settings |= {"requirepass": "p@ss", "save": "", "dir": folder}
    words = [word for name, value in settings.items() for word in (f"--{name}", value)]
    with _serving([program, *words], port):
        yield port


def certify(folder):
    """Makes a private authority, and has it sign a certificate."""
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    authority = x509.Name.from_rfc4514_string("CN=A private authority")
    now, pem = datetime.now(UTC), serialization.Encoding.PEM

    def sign(file, name, public_key, *extensions):
        days = now - timedelta(days=1), now + timedelta(days=1)
        made = x509.CertificateBuilder(
            authority, name, public_key, x509.random_serial_number(), *days
        )
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(public_key),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
        ):
            made = made.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        (folder / file).write_bytes(made.sign(authority_key, hashes.SHA256()).public_bytes(pem))

    signs_certificates = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
    is_authority = x509.BasicConstraints(ca=True, path_length=0)
    sign("ca.pem", authority, authority_key.public_key(), is_authority, signs_certificates)
    host = x509.SubjectAlternativeName([x509.DNSName("localhost")])
    sign("server.pem", x509.Name.from_rfc4514_string("CN=localhost"), key.public_key(), host)
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "server.key").write_bytes(key.private_bytes(pem, *plain))
