"""Webhooks, as the Standard Webhooks specification has them."""

import base64
import json
from datetime import UTC, datetime

import httpx
from standardwebhooks.webhooks import Webhook as Signer

from interlock.notifications.senders import refusals, wording
from interlock.notifications.senders.failures import STEP_SECONDS, Undelivered
from interlock.protocol import values
from interlock.protocol.errors import SetupError
from interlock.protocol.notices import Notice, Target
from interlock.protocol.values import Json

_SHORTEST_KEY = 24
# These take about 2.5 minutes. A receiver may answer 401 or 404 while it is being deployed.
_TRIES_IF_REFUSED = 4


class Webhook:
    def __init__(self, url: str, variable: str, secrets: str) -> None:
        self._url = url
        self.target = Target(values.digest(url))
        self._signers = [Signer(_key(variable, secret)) for secret in secrets.split()]

    def send(self, notice: Notice) -> None:
        self.post(notice.id, json.dumps(_payload(notice)))

    def post(self, name: str, body: str) -> None:
        id_, now = f"msg_{name}", datetime.now(UTC)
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
            if answer.is_success:
                return
        hint = " Redirects are not followed." if answer.is_redirect else ""
        reason = f"The receiver answered {answer.status_code}.{hint}"
        retry_after = answer.headers.get("retry-after", "")
        raise Undelivered(
            refusals.read(
                reason, answer.status_code, retry_after, tries_if_refused=_TRIES_IF_REFUSED
            )
        )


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
    if notice.is_outside:
        data |= {"elsewhere": True, "server": notice.server or None}
    if review := notice.review:
        data |= {
            "review_id": review.id,
            "kind": review.kind,
            "status": review.status,
            "version": review.version,
            "edited_by": review.edited_by,
            "tool": wording.tool_name(review.tool) or None,
            "rules": review.rules,
            "groups": review.groups,
            "expires_at": review.expires_at and review.expires_at.isoformat(),
        }
        if review.handed_to:
            data |= {"handed_to": review.handed_to, "handed_by": review.handed_by}
        if review.decision:
            data |= {"decision": review.decision, "decided_by": review.decided_by}
    return {"type": notice.event.value, "timestamp": notice.at.isoformat(), "data": data}
