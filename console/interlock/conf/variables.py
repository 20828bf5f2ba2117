"""The INTERLOCK_* variables, and the defaults that follow from the data folder."""

import hashlib
import ipaddress
import os
import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict

from interlock.protocol.errors import SetupError

# A Unix socket's path holds 103 bytes on macOS, and our longest file name takes 23 of them.
_SOCKET_FOLDER = re.compile(r"[\w./-]{1,80}", re.ASCII)
_ORIGIN = re.compile(
    r"(https?)://([\w.-]+|\[[0-9a-f:.]+\])(?::(?P<port>[1-9]\d{0,4}))?/?", re.ASCII
)
# Long enough for a distant server, short enough that nobody wonders whether it hangs.
CONNECT_SECONDS = 5


def text(name: str) -> str:
    return os.environ.get(f"INTERLOCK_{name}", "").strip()


def flag(name: str) -> bool:
    given = text(name).lower()
    if given not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise SetupError(f"INTERLOCK_{name} is {given!r}. Set true or false.")
    return given in ("1", "true", "yes", "on")


def number(name: str, default: int, least: int, most: int = 100_000) -> int:
    given = text(name)
    if not given:
        return default
    if not (given.isascii() and given.isdigit()) or not least <= int(given) <= most:
        raise SetupError(
            f"INTERLOCK_{name} is {given!r}. Set a whole number from {least} to {most}."
        )
    return int(given)


@dataclass(frozen=True)
class WorkerLimits:
    max_runs: int
    grace_ms: int
    drain_seconds: int
    memory_mb: int
    output_mb: int


def worker_limits() -> WorkerLimits:
    # Executors read this one themselves. A mistake in it should stop the worker from starting.
    max_result_mb()
    return WorkerLimits(
        max_runs=number("MAX_RUNS", 128, least=1),
        # The warden must be done inside the 5 s that it keeps in hand before a lease ends.
        grace_ms=number("CANCEL_GRACE_MS", 500, least=0, most=3000),
        # With this, `up` stops inside 15 s, and a worker inside Docker's default of 10 s.
        drain_seconds=number("DRAIN_SECONDS", 7, least=0),
        memory_mb=number("MAX_MEMORY_MB", 2048, least=0, most=10_000_000),
        output_mb=number("MAX_OUTPUT_MB", 20, least=0),
    )


def max_result_mb() -> int:
    # Postgres holds 1 GB in a value, and a result is also written as text, which takes more.
    return number("MAX_RESULT_MB", 50, least=1, most=400)


def retention_days() -> int:
    """Zero keeps everything."""
    return number("RETENTION_DAYS", 0, least=0, most=36500)


def statement_seconds() -> int:
    """How long Postgres may spend on one statement, waits for locks included. Zero is no limit."""
    return number("STATEMENT_SECONDS", 60, least=0)


def trusted_proxies() -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    try:
        return list(map(ipaddress.ip_network, text("TRUSTED_PROXIES").replace(",", " ").split()))
    except ValueError as error:
        raise SetupError(
            f"INTERLOCK_TRUSTED_PROXIES: {error}. Write it as 10.0.0.5, 10.1.0.0/16."
        ) from None


def cors_origins() -> list[str]:
    """As a browser writes them: in lower case, and without a default port."""
    origins = []
    for given in text("CORS_ORIGINS").replace(",", " ").split():
        found = _ORIGIN.fullmatch(given.lower())
        if not found or int(found["port"] or 0) > 65535:
            raise SetupError(
                f"INTERLOCK_CORS_ORIGINS has {given!r}, which is not an origin. Name each one in "
                "full and without a path, as in http://localhost:3000, https://chat.example.com."
            )
        scheme, host, port = found.groups()
        is_default = port in (None, {"http": "80", "https": "443"}[scheme])
        origins.append(f"{scheme}://{host}" if is_default else f"{scheme}://{host}:{port}")
    return origins


def public_url() -> str:
    """Where people reach the console. Without the variable, where a local `up` listens."""
    url = text("URL").rstrip("/")
    if url and not re.fullmatch(r"https?://[\w.:\[\]-]+", url, re.ASCII):
        raise SetupError(
            "INTERLOCK_URL is not an address without a path. Write it as https://host.example.com."
        )
    return url or (address_file().read_text() if os.path.isfile(address_file()) else "")


def shipped(name: str) -> Path:
    """A top-level folder, which a wheel carries inside the package."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name


def data_dir() -> Path:
    return Path(text("DATA_DIR") or ".interlock").expanduser().resolve()


def make_data_dir() -> Path:
    folder = data_dir()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            folder.chmod(0o700)
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise SetupError(
            f"Cannot use {folder} as the data folder: {error.strerror}. "
            "Choose another with --data-dir or INTERLOCK_DATA_DIR."
        ) from None
    return folder


def address_file() -> Path:
    """Where a running `up` says that it listens."""
    return data_dir() / "address"


def socket_dir() -> Path:
    """Where the private Postgres and Redis listen. They open no TCP port."""
    inside = data_dir() / "sockets"
    if _SOCKET_FOLDER.fullmatch(str(inside)):
        return inside
    return Path("/tmp") / f"interlock-{hashlib.sha256(os.fsencode(inside)).hexdigest()[:20]}"


def private_database_url(name: str = "interlock") -> str:
    return f"postgresql:///{name}?user=interlock&port=5432&host={socket_dir()}/postgres"


def database_url() -> str:
    return text("DATABASE_URL") or private_database_url()


def database_options() -> dict[str, str]:
    try:
        return {key: str(value) for key, value in conninfo_to_dict(database_url()).items()}
    except psycopg.ProgrammingError:
        # The driver's message would repeat the URL, password included.
        raise SetupError(
            "INTERLOCK_DATABASE_URL is not a PostgreSQL address. "
            "Write it as postgresql://user:password@host:5432/database."
        ) from None


def redis_url() -> str:
    url = text("REDIS_URL") or f"unix://{socket_dir()}/redis.sock"
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("redis", "rediss", "unix") and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise SetupError(
            "INTERLOCK_REDIS_URL is not a Redis address. Write it as redis://host:6379/0."
        )
    return url


def secret_key() -> str:
    """Empty until `make_secret_key` has run; Django refuses to sign with an empty key."""
    stored = data_dir() / "secret_key"
    return text("SECRET_KEY") or (stored.read_text().strip() if os.path.isfile(stored) else "")


def make_secret_key() -> None:
    if secret_key():
        return
    draft = make_data_dir() / f"secret_key.{os.getpid()}"
    draft.touch(mode=0o600)
    draft.write_text(secrets.token_urlsafe(50))
    draft.replace(draft.with_name("secret_key"))
