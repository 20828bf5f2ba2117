"""Slack, Teams, Discord and whatever else Apprise reaches."""

import logging
import re

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from requests import Response

from interlock.notifications.patches import apprise_answers
from interlock.notifications.senders import refusals, wording
from interlock.notifications.senders.failures import Undelivered
from interlock.protocol import values
from interlock.protocol.errors import SetupError
from interlock.protocol.notices import Event, Failure, Notice, Target

_TONES = {
    Event.REVIEW_OPENED: NotifyType.INFO,
    Event.REVIEW_ESCALATED: NotifyType.WARNING,
    Event.REVIEW_HANDED_OVER: NotifyType.INFO,
    Event.OUTCOME_UNKNOWN: NotifyType.WARNING,
    Event.RUN_FAILED: NotifyType.FAILURE,
}
# Most chats take about one message a second in a channel. For Discord and Telegram, Apprise
# names no such rate.
_LEAST_GAP_SECONDS = 1
# With a bot's token, Slack answers 200 and names the error. These last until somebody acts.
_SLACK_REFUSALS = (
    "account_inactive",
    "channel_not_found",
    "invalid_auth",
    "is_archived",
    "missing_scope",
    "not_in_channel",
    "token_expired",
    "token_revoked",
)


class Chat:
    def __init__(self, variable: str, url: str) -> None:
        for name in ("apprise", "urllib3"):
            # Their warnings quote URLs, and those hold the tokens.
            logging.getLogger(name).propagate = False
            logging.getLogger(name).addHandler(logging.NullHandler())
        self._url = url
        try:
            service = self._service("")
        except Exception:
            service = None
        if service is None:
            raise SetupError(
                f"{variable} is not a URL that Apprise can use. "
                "Write one such as slack://TOKEN_A/TOKEN_B/TOKEN_C."
            )
        # Despite its name, this is the seconds between two requests.
        gap = max(service.request_rate_per_sec, _LEAST_GAP_SECONDS)
        self.target = Target(values.digest(url), gap)

    def send(self, notice: Notice) -> None:
        service = self._service(notice.link)
        assert service is not None
        # Apprise would turn text into Markdown by escaping it, which breaks the link.
        is_markdown = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
        with (
            apprise_answers.watching() as answers,
            Apprise(service, asset=service.asset).notify(
                title=wording.title(notice),
                body=wording.markdown(notice) if is_markdown else wording.body(notice),
                body_format=NotifyFormat.MARKDOWN if is_markdown else NotifyFormat.TEXT,
                notify_type=_TONES[notice.event],
                log_level=logging.WARNING,
            ) as result,
        ):
            if result:
                return
            said = " ".join(entry.message for entry in result.logs())
        raise Undelivered(_failure(said, answers))

    def _service(self, link: str) -> NotifyBase | None:
        """New for each notice: a try that was given up on may still be using the last."""
        asset = AppriseAsset(
            app_id="Interlock",
            app_desc="Interlock",
            app_url=link,
            image_url_mask="",
            image_url_logo="",
            async_mode=False,
            # With a limit, all destinations would share one pool of threads. `Sender` has its own.
            service_timeout=0,
            http_redirects=False,
        )
        return Apprise.instantiate(self._url, asset=asset)


def _failure(said: str, answers: list[Response]) -> Failure:
    """`said` is Apprise's log, which tells the answer that failed from those that it expects."""
    logged = re.search(r"\berror=(\d{3})\b", said)
    status = 429 if apprise_answers.is_rate_limited(answers) else logged and int(logged[1])
    if status:
        answer = next((each for each in answers if each.status_code == status), None)
        if answer is not None and (error := _slack_refusal(answer)):
            return Failure(f"The service answered {error}.", most_tries=1)
        retry_after = "" if answer is None else answer.headers.get("retry-after", "")
        reason = f"The service answered {status}."
        return refusals.read(reason, status, retry_after, tries_if_refused=1)
    if "connection error" in said.lower():
        return Failure("The service could not be reached, or did not answer in time.")
    return Failure("Apprise could not send it. Try the URL with `apprise -vv -b test URL`.")


def _slack_refusal(answer: Response) -> str:
    try:
        body = answer.json() if answer.status_code == 200 else None
    except ValueError:
        return ""
    error = body.get("error") if isinstance(body, dict) else None
    return str(error) if error in _SLACK_REFUSALS else ""
