"""Webhooks, as the Standard Webhooks specification has them."""

import base64
import json
import re
from datetime import UTC, datetime

import httpx
from standardwebhooks.webhooks import Webhook as Signer

from interlock.notifications.senders import wording
from interlock.notifications.senders.failures import STEP_SECONDS, Undelivered
from interlock.protocol.errors import SetupError
from interlock.protocol.notices import Notice
from interlock.protocol.values import Json

_SHORTEST_KEY = 24
# A receiver can match on such a name, and may pass it on to a chat.
_TOOL_NAME = re.compile(r"[\w:-]{1,128}", re.ASCII)


class Webhook:
    def __init__(self, url: str, variable: str, secrets: str) -> None:
        self._url = url
        self._signers = [Signer(_key(variable, secret)) for secret in secrets.split()]

    def send(self, notice: Notice) -> None:
        id_, now, body = f"msg_{notice.id}", datetime.now(UTC), json.dumps(_payload(notice))
        headers = {
            "content-type": "application/json",
            "user-agent": "Interlock",
            "webhook-id": id_,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(each.sign(id_, now, body) for each in self._signers),
        }
        # Streamed, so that an answer's body is never read, however long it is.
        with httpx.stream(
            "POST",
            self._url,
            content=body,
            headers=headers,
            timeout=STEP_SECONDS,
            follow_redirects=False,
        ) as answer:
            if not answer.is_success:
                hint = " Redirects are not followed." if answer.is_redirect else ""
                raise Undelivered(f"The receiver answered {answer.status_code}.{hint}")


def _key(variable: str, secret: str) -> bytes:
    coded = secret.removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(coded + "=" * (-len(coded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY:
        raise SetupError(
            f"{variable} must be whsec_ and then {_SHORTEST_KEY} or more bytes in base64. "
            'Make one with: echo "whsec_$(openssl rand -base64 32)"'
        )
    return key


def _payload(notice: Notice) -> Json:
    data: dict[str, Json] = {
        "agent": notice.agent,
        "run_id": notice.run_id,
        "thread_id": notice.thread_id,
        "url": notice.link,
    }
    if review := notice.review:
        tool = review.tool if _TOOL_NAME.fullmatch(review.tool) else wording.inert(review.tool)
        data |= {
            "review_id": review.id,
            "kind": review.kind,
            "status": review.status,
            "version": review.version,
            "edited_by": review.edited_by,
            "tool": tool or None,
            "rules": review.rules,
            "groups": review.groups,
            "expires_at": review.expires_at and review.expires_at.isoformat(),
        }
    return {"type": notice.event.value, "timestamp": notice.at.isoformat(), "data": data}
