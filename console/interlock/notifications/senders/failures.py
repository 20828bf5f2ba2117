"""Why a notice did not arrive, in our own words. A library's or a server's may quote a secret."""

import socket
import ssl

from interlock.protocol.notices import Failure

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
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.reason)
        self.failure = failure


def explain(error: BaseException) -> Failure:
    if isinstance(error, Undelivered):
        return error.failure
    cause: BaseException | None = error
    while cause:
        for kind, words in _CAUSES.items():
            if isinstance(cause, kind):
                return Failure(words)
        cause = cause.__cause__ or cause.__context__
    return Failure(f"Sending failed with {type(error).__name__}.")
