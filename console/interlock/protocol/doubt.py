"""Tells an error that leaves a call's outcome in doubt from one that proves it failed.

Classes are known by package and name, so that none of these libraries has to be installed.
"""

import enum
from collections.abc import Iterator


class _Sign(enum.Enum):
    NOT_SENT = enum.auto()
    DOUBT = enum.auto()
    # A library's one class for both. It is in doubt unless what it wraps was not sent.
    EITHER = enum.auto()


_HTTPX = {
    _Sign.NOT_SENT: "ConnectError ConnectTimeout PoolTimeout",
    _Sign.DOUBT: "TimeoutException NetworkError RemoteProtocolError",
}
_PACKAGES = {
    "builtins": {
        _Sign.NOT_SENT: "ConnectionRefusedError",
        _Sign.DOUBT: "TimeoutError ConnectionError",
    },
    "asyncio": {_Sign.DOUBT: "IncompleteReadError"},
    "http": {_Sign.DOUBT: "IncompleteRead BadStatusLine"},
    "multiprocessing": {_Sign.DOUBT: "TimeoutError"},
    "smtplib": {_Sign.DOUBT: "SMTPServerDisconnected"},
    "ssl": {_Sign.DOUBT: "SSLEOFError SSLZeroReturnError"},
    "subprocess": {_Sign.DOUBT: "TimeoutExpired"},
    "httpx": _HTTPX,
    "httpx2": _HTTPX,
    "httpcore": _HTTPX,
    "httpcore2": _HTTPX,
    "requests": {
        _Sign.NOT_SENT: "ConnectTimeout",
        _Sign.DOUBT: "Timeout ChunkedEncodingError",
        _Sign.EITHER: "ConnectionError",
    },
    "urllib3": {
        _Sign.NOT_SENT: "ConnectTimeoutError",
        _Sign.DOUBT: "TimeoutError ProtocolError",
    },
    "aiohttp": {
        _Sign.NOT_SENT: "ClientConnectorError ConnectionTimeoutError",
        _Sign.DOUBT: "ClientConnectionError ClientPayloadError",
    },
    "botocore": {
        _Sign.NOT_SENT: "EndpointConnectionError ConnectTimeoutError ProxyConnectionError",
        _Sign.DOUBT: "ReadTimeoutError ConnectionClosedError ResponseStreamingError "
        "IncompleteReadError",
    },
    "anyio": {_Sign.DOUBT: "BrokenResourceError ClosedResourceError EndOfStream"},
    "interlock": {_Sign.DOUBT: "OutcomeUnknown", _Sign.NOT_SENT: "GivenUp"},
}
_SIGNS = {
    (package, name): sign
    for package, signs in _PACKAGES.items()
    for sign, names in signs.items()
    for name in names.split()
} | {("ssl", "SSLCertVerificationError"): _Sign.NOT_SENT, ("socket", "gaierror"): _Sign.NOT_SENT}


# MCP has one class for every error. These codes are a closed connection, and a timeout in each of
# its two spellings.
_MCP_DOUBTS = (-32000, -32001, 408)


def is_in_doubt(error: BaseException) -> bool:
    return _Sign.DOUBT in _signs(error, False, set())


def _signs(error: BaseException, excused: bool, seen: set[int]) -> set[_Sign]:
    """`excused`: a library has said that it could not connect, and this is why. That excuses one
    error of the operating system, but not an earlier timeout that was being handled."""
    if id(error) in seen:
        return set()
    seen.add(id(error))
    names = [(kind.__module__.partition(".")[0], kind.__name__) for kind in type(error).__mro__]
    sign = next((_SIGNS[name] for name in names if name in _SIGNS), None)
    if {("mcp", "MCPError"), ("mcp", "McpError")} & set(names):
        code = getattr(vars(error).get("error"), "code", None)
        sign = _Sign.DOUBT if code in _MCP_DOUBTS else None
    if names[0][0] in ("builtins", "socket", "ssl") and sign is not None:
        sign, excused = _Sign.NOT_SENT if excused else sign, False
    elif sign == _Sign.NOT_SENT:
        excused = True
    below = {found for inner in _wrapped(error) for found in _signs(inner, excused, seen)}
    if sign == _Sign.EITHER:
        sign = _Sign.NOT_SENT if _Sign.NOT_SENT in below else _Sign.DOUBT
    return below | {sign} if sign else below


def _wrapped(error: BaseException) -> Iterator[BaseException]:
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    reason = vars(error).get("reason")
    for inner in (error.__cause__, reason, *error.args, *members, error.__context__):
        if isinstance(inner, BaseException):
            yield inner
