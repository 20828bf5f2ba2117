"""Mail, through the server in the INTERLOCK_EMAIL_* variables."""

import os
import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import format_datetime, formataddr, parseaddr

from interlock.conf import variables
from interlock.notifications.senders import wording
from interlock.notifications.senders.failures import STEP_SECONDS, Undelivered
from interlock.policy.destinations import ADDRESS
from interlock.protocol import values
from interlock.protocol.errors import SetupError
from interlock.protocol.notices import Failure, Notice, Target

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
# The server is closing the connection because it is busy or going down, whatever the message.
_UNAVAILABLE = 421
_HOLD_SECONDS = 60


class Mail:
    def __init__(self) -> None:
        self._host = variables.text("EMAIL_HOST")
        if (
            not self._host
            or any(mark in self._host for mark in "/@ ")
            or self._host.count(":") == 1
        ):
            raise SetupError("Set INTERLOCK_EMAIL_HOST to the mail server's host name alone.")
        self._security = variables.text("EMAIL_SECURITY").lower() or "starttls"
        if self._security not in _PORTS:
            raise SetupError("Set INTERLOCK_EMAIL_SECURITY to starttls, tls or none.")
        port = variables.text("EMAIL_PORT") or str(_PORTS[self._security])
        if not (port.isascii() and port.isdigit() and 0 < int(port) < 2**16):
            raise SetupError("Set INTERLOCK_EMAIL_PORT to a number from 1 to 65535.")
        self._port = int(port)
        self._name, self._from = parseaddr(variables.text("EMAIL_FROM"))
        if not (ADDRESS.fullmatch(self._from) and values.is_one_line(self._name)):
            raise SetupError("Set INTERLOCK_EMAIL_FROM to an address, as in interlock@example.com.")
        self._user = variables.text("EMAIL_USER")
        self._password = os.environ.get("INTERLOCK_EMAIL_PASSWORD", "")
        if bool(self._user) != bool(self._password) or not (self._user + self._password).isascii():
            raise SetupError(
                "Set both INTERLOCK_EMAIL_USER and INTERLOCK_EMAIL_PASSWORD, in ASCII, or neither."
            )
        self.target = Target(values.digest([self._host, self._port, self._user]))

    def send(self, notice: Notice) -> None:
        if not ADDRESS.fullmatch(notice.address):
            reason = "The recipient's address is not a plain ASCII mail address."
            raise Undelivered(Failure(reason, most_tries=1))
        try:
            with closing(self._connect()) as server:
                if self._security == "starttls":
                    server.starttls(context=ssl.create_default_context())
                if self._user:
                    server.login(self._user, self._password)
                server.send_message(self._message(notice), self._from, [notice.address])
                # It has been accepted, and a failed goodbye must not send it twice.
                with suppress(OSError):
                    server.quit()
        except smtplib.SMTPAuthenticationError as error:
            reason = "The mail server refused the user or the password."
            if error.smtp_code < 500:
                reason = f"The mail server answered the sign-in with {error.smtp_code}."
            raise _refusal(reason, error.smtp_code) from None
        except smtplib.SMTPRecipientsRefused as error:
            [(code, _)] = error.recipients.values()
            raise _refusal(f"The mail server refused the recipient with {code}.", code) from None
        except smtplib.SMTPResponseException as error:
            code = error.smtp_code
            raise _refusal(f"The mail server answered {code}.", code) from None
        except smtplib.SMTPNotSupportedError:
            reason = "The mail server offers no STARTTLS, or no sign-in."
            raise Undelivered(Failure(reason)) from None

    def _connect(self) -> smtplib.SMTP:
        if self._security == "tls":
            context = ssl.create_default_context()
            return smtplib.SMTP_SSL(self._host, self._port, timeout=STEP_SECONDS, context=context)
        return smtplib.SMTP(self._host, self._port, timeout=STEP_SECONDS)

    def _message(self, notice: Notice) -> EmailMessage:
        message = EmailMessage()
        message["From"] = formataddr((self._name or "Interlock", self._from))
        message["To"] = notice.address
        message["Subject"] = wording.title(notice)
        message["Date"] = format_datetime(notice.at)
        # The same on every try, so that a mailbox can drop a repeat.
        message["Message-ID"] = f"<{notice.id}@{self._from.rpartition('@')[2]}>"
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(
            f"{wording.title(notice)}\n\n{wording.body(notice)}\n", cte="quoted-printable"
        )
        return message


def _refusal(reason: str, code: int) -> Undelivered:
    """In SMTP, a code from 500 up is permanent, and the same request is not to be repeated."""
    if code >= 500:
        return Undelivered(Failure(reason, most_tries=1))
    return Undelivered(Failure(reason, hold_seconds=_HOLD_SECONDS if code == _UNAVAILABLE else 0))
