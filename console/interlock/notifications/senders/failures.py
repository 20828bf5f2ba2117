"""Why a notice did not arrive, in our own words. A library's or a server's may quote a secret."""

import socket
import ssl

# For each step of a conversation: connecting, writing, and waiting for an answer.
STEP_SECONDS = 10

_CAUSES: dict[type[BaseException], str] = {
    ssl.SSLCertVerificationError: "Its TLS certificate is not trusted.",
    ssl.SSLError: "The TLS handshake failed.",
    socket.gaierror: "Its host name was not found.",
    TimeoutError: "It did not answer in time.",
    ConnectionRefusedError: "It refused the connection.",
    ConnectionError: "It broke the connection off.",
}


class Undelivered(Exception):
    """Its message is safe to store and to show."""


def explain(error: BaseException) -> str:
    if isinstance(error, Undelivered):
        return str(error)
    cause: BaseException | None = error
    while cause:
        for kind, words in _CAUSES.items():
            if isinstance(cause, kind):
                return words
        cause = cause.__cause__ or cause.__context__
    return f"Sending failed with {type(error).__name__}."
