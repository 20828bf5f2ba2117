"""Reads one error of a client library, without its causes.

Classes are known by package and name, so that none of these libraries has to be installed.
"""

import enum
import re
import traceback
from collections.abc import Callable, Mapping
from typing import Any


class Sign(enum.Enum):
    NOT_SENT = enum.auto()
    # The other side answered that it would not.
    REFUSED = enum.auto()
    # The tool's own word. An error that wraps it may be about a reply, and so proves nothing.
    INVALID = enum.auto()
    # An answer came, and could not be used.
    BAD_REPLY = enum.auto()
    DOUBT = enum.auto()
    # A library's one class for both. It is in doubt unless what it wraps was not sent.
    EITHER = enum.auto()


_HTTPX = {
    Sign.NOT_SENT: "ConnectError ConnectTimeout PoolTimeout UnsupportedProtocol InvalidURL",
    Sign.DOUBT: "TimeoutException NetworkError RemoteProtocolError",
}
_ANY_PACKAGE = {
    # The first four are names that Python's database API gives to every driver.
    Sign.REFUSED: "IntegrityError DataError ProgrammingError NotSupportedError",
    Sign.INVALID: "ValidationError",
    Sign.BAD_REPLY: "JSONDecodeError UnicodeDecodeError",
    Sign.EITHER: "APIConnectionError APITimeoutError",
}
_PACKAGES = {
    "builtins": {
        Sign.NOT_SENT: "ConnectionRefusedError",
        Sign.DOUBT: "TimeoutError ConnectionError",
    },
    "asyncio": {Sign.DOUBT: "IncompleteReadError"},
    "http": {Sign.DOUBT: "IncompleteRead BadStatusLine"},
    "multiprocessing": {Sign.DOUBT: "TimeoutError"},
    "smtplib": {
        Sign.REFUSED: "SMTPResponseException SMTPRecipientsRefused",
        Sign.DOUBT: "SMTPServerDisconnected",
    },
    "socket": {Sign.NOT_SENT: "gaierror"},
    "sqlite3": {Sign.REFUSED: "DatabaseError"},
    "ssl": {
        Sign.NOT_SENT: "SSLCertVerificationError",
        Sign.DOUBT: "SSLEOFError SSLZeroReturnError",
    },
    "subprocess": {Sign.DOUBT: "TimeoutExpired"},
    "httpx": _HTTPX,
    "httpx2": _HTTPX,
    "httpcore": _HTTPX,
    "httpcore2": _HTTPX,
    "httplib2": {Sign.NOT_SENT: "ServerNotFoundError"},
    "requests": {
        Sign.NOT_SENT: "ConnectTimeout MissingSchema InvalidSchema InvalidURL",
        Sign.DOUBT: "Timeout ChunkedEncodingError",
        Sign.EITHER: "ConnectionError",
    },
    "urllib3": {
        Sign.NOT_SENT: "ConnectTimeoutError",
        Sign.DOUBT: "TimeoutError ProtocolError",
    },
    "aiohttp": {
        Sign.NOT_SENT: "ClientConnectorError ConnectionTimeoutError InvalidURL",
        Sign.DOUBT: "ClientConnectionError ClientPayloadError",
    },
    "azure": {
        Sign.NOT_SENT: "ServiceRequestError",
        Sign.DOUBT: "IncompleteReadError",
        Sign.EITHER: "ServiceResponseError",
    },
    "botocore": {
        Sign.NOT_SENT: "EndpointConnectionError ConnectTimeoutError ProxyConnectionError "
        "NoCredentialsError ParamValidationError",
        Sign.DOUBT: "ReadTimeoutError ConnectionClosedError ResponseStreamingError "
        "IncompleteReadError",
    },
    "psycopg": {Sign.NOT_SENT: "ConnectionTimeout"},
    "psycopg_pool": {Sign.NOT_SENT: "PoolTimeout PoolClosed TooManyRequests"},
    "pymongo": {
        Sign.NOT_SENT: "ServerSelectionTimeoutError WaitQueueTimeoutError",
        Sign.REFUSED: "OperationFailure",
        Sign.DOUBT: "ConnectionFailure WriteConcernError ExecutionTimeout",
        # Some of its writes may have been made.
        Sign.BAD_REPLY: "BulkWriteError",
    },
    "redis": {
        Sign.NOT_SENT: "MaxConnectionsError",
        Sign.REFUSED: "ResponseError AuthenticationError BusyLoadingError WatchError",
    },
    "sqlalchemy": {Sign.NOT_SENT: "TimeoutError"},
    "anyio": {Sign.DOUBT: "BrokenResourceError ClosedResourceError EndOfStream"},
    "fastmcp": {Sign.INVALID: "ToolError"},
    "langchain_core": {Sign.INVALID: "ToolException"},
    "pydantic_ai": {Sign.INVALID: "ModelRetry ToolFailed ApprovalRequired"},
    "interlock": {Sign.DOUBT: "OutcomeUnknown", Sign.NOT_SENT: "GivenUp"},
}
_SIGNS = {
    (package, name): sign
    for package, signs in (_PACKAGES | {"": _ANY_PACKAGE}).items()
    for sign, names in signs.items()
    for name in names.split()
}

_GRPC_DOUBTS = ("CANCELLED", "DATA_LOSS", "DEADLINE_EXCEEDED", "INTERNAL", "UNAVAILABLE", "UNKNOWN")
_GRPC_NOT_SENT = re.compile(
    "failed to connect to all addresses|DNS resolution failed|errors resolving"
)
_POSTGRES_NOT_SENT = re.compile(
    "connection failed|connection is bad|connection to server .* failed|could not connect to"
    "|could not translate host name|failed to resolve host"
)
_SLACK_DOUBTS = ("fatal_error", "internal_error", "request_timeout", "service_unavailable")


def sign_of(error: BaseException) -> Sign | None:
    """What this error says by itself. None if it says nothing that is known here."""
    kinds = type(error).__mro__
    for kind in kinds:
        if sign := _SIGNS.get((package_of(kind), kind.__name__)):
            return sign
        if (read := _READERS.get((package_of(kind), kind.__name__))) and (sign := read(error)):
            return sign
    if sign := _by_status(_http_status(error)):
        return sign
    return next((sign for kind in kinds if (sign := _SIGNS.get(("", kind.__name__)))), None)


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _field(holder: object, *path: str) -> Any:
    """An attribute or an item, at any depth. None if it is missing, or if reading it fails."""
    try:
        for name in path:
            holder = holder[name] if isinstance(holder, Mapping) else getattr(holder, name)
    except Exception:
        return None
    return holder


def _http_status(error: BaseException) -> int | None:
    """Clients keep it on the error or on its response, under one of a few names."""
    for path in (
        "status_code",
        "http_status",
        "status",
        "response.status_code",
        "response.status",
        "response.ResponseMetadata.HTTPStatusCode",
        "resp.status",
        "errcode",
        "code",
    ):
        status = _field(error, *path.split("."))
        if isinstance(status, int) and 200 <= status <= 599:
            return status
    return None


def _by_status(status: int | None) -> Sign | None:
    if status is None:
        return None
    if status >= 500 or status == 408:
        return Sign.DOUBT
    return Sign.REFUSED if status >= 400 else Sign.BAD_REPLY


def _urllib3_retries(error: BaseException) -> Sign | None:
    found = re.search(r"too many (\d+) error responses", str(error))
    return _by_status(int(found[1])) if found else None


def _slack(error: BaseException) -> Sign | None:
    """Slack answers most errors with status 200."""
    said = _field(error, "response", "data", "error")
    if _http_status(error) != 200 or not said:
        return None
    return Sign.DOUBT if said in _SLACK_DOUBTS else Sign.REFUSED


def _grpc(error: BaseException) -> Sign | None:
    code, details = _field(error, "code"), _field(error, "details")
    if not callable(code) or not callable(details):
        return None
    return _by_grpc_status(_field(code(), "name"), str(details()))


def _google(error: BaseException) -> Sign | None:
    name = _field(error, "grpc_status_code", "name")
    sign = _by_grpc_status(name, str(_field(error, "message")))
    # Over HTTP, the class is chosen by the status, and a 501 is a 5xx like any other.
    return None if sign == Sign.REFUSED else sign


def _by_grpc_status(name: str | None, details: str) -> Sign | None:
    if name is None:
        return None
    if name == "UNAVAILABLE" and _GRPC_NOT_SENT.match(details):
        return Sign.NOT_SENT
    return Sign.DOUBT if name in _GRPC_DOUBTS else Sign.REFUSED


def _mcp(error: BaseException) -> Sign | None:
    code = _field(error, "error", "code")
    # A closed connection, and a timeout in each of its two spellings.
    if code in (-32000, -32001, 408):
        return Sign.DOUBT
    # A request that the server could not parse, or whose method or arguments it does not know.
    return Sign.REFUSED if code in (-32700, -32600, -32601, -32602) else None


def _postgres(error: BaseException) -> Sign | None:
    state = _field(error, "sqlstate") or _field(error, "pgcode")
    if state in ("08001", "08004"):
        return Sign.NOT_SENT
    if isinstance(state, str):
        # A broken connection, a server that shuts down or crashes, and "completion unknown".
        lost = state.startswith(("08", "57P01", "57P02", "40003"))
        return Sign.DOUBT if lost else Sign.REFUSED
    if _POSTGRES_NOT_SENT.match(str(error)):
        return Sign.NOT_SENT
    lost = type(error).__name__ in ("OperationalError", "InterfaceError", "DatabaseError")
    return Sign.DOUBT if lost else None


def _mysql(error: BaseException) -> Sign | None:
    number = error.args[0] if error.args else None
    if not isinstance(number, int):
        return None
    if number in (2002, 2003, 2005):
        return Sign.NOT_SENT
    # The connection was closed, lost or killed, or the server is shutting down.
    return Sign.DOUBT if number in (0, 1053, 1927, 2006, 2013, 2055) else Sign.REFUSED


def _redis(error: BaseException) -> Sign:
    """The client reconnects by itself, and then reports only its last error. So "refused" is
    believed only of the connection that it takes from its pool before it sends anything."""
    steps = {frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)}
    return Sign.NOT_SENT if "get_connection" in steps else Sign.DOUBT


def _openai_agents(error: BaseException) -> Sign | None:
    """The SDK's words for arguments that it turned down before it entered the tool."""
    return Sign.INVALID if str(error).startswith("Invalid JSON input for tool") else None


_READERS: dict[tuple[str, str], Callable[[BaseException], Sign | None]] = {
    ("urllib3", "ResponseError"): _urllib3_retries,
    ("agents", "ModelBehaviorError"): _openai_agents,
    ("slack_sdk", "SlackApiError"): _slack,
    ("grpc", "RpcError"): _grpc,
    ("google", "GoogleAPICallError"): _google,
    ("mcp", "MCPError"): _mcp,
    ("mcp", "McpError"): _mcp,
    ("psycopg", "Error"): _postgres,
    ("psycopg2", "Error"): _postgres,
    ("asyncpg", "PostgresError"): _postgres,
    ("pymysql", "MySQLError"): _mysql,
    ("MySQLdb", "MySQLError"): _mysql,
    ("redis", "ConnectionError"): _redis,
    ("redis", "TimeoutError"): _redis,
}
