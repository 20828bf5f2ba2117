"""Slack, Teams, Discord and whatever else Apprise reaches."""

import logging
import re

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType

from interlock.notifications.senders import wording
from interlock.notifications.senders.failures import Undelivered
from interlock.protocol.errors import SetupError
from interlock.protocol.notices import Event, Notice

_TONES = {
    Event.REVIEW_OPENED: NotifyType.INFO,
    Event.REVIEW_ESCALATED: NotifyType.WARNING,
    Event.OUTCOME_UNKNOWN: NotifyType.WARNING,
    Event.RUN_FAILED: NotifyType.FAILURE,
}


class Chat:
    def __init__(self, variable: str, url: str) -> None:
        for name in ("apprise", "urllib3"):
            # Their warnings quote URLs, and those hold the tokens.
            logging.getLogger(name).propagate = False
            logging.getLogger(name).addHandler(logging.NullHandler())
        self._url = url
        try:
            is_usable = self._service("") is not None
        except Exception:
            is_usable = False
        if not is_usable:
            raise SetupError(
                f"{variable} is not a URL that Apprise can use. "
                "Write one such as slack://TOKEN_A/TOKEN_B/TOKEN_C."
            )

    def send(self, notice: Notice) -> None:
        service = self._service(notice.link)
        assert service is not None
        # Apprise would turn text into Markdown by escaping it, which breaks the link.
        is_markdown = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
        with Apprise(service, asset=service.asset).notify(
            title=wording.title(notice),
            body=wording.markdown(notice) if is_markdown else wording.body(notice),
            body_format=NotifyFormat.MARKDOWN if is_markdown else NotifyFormat.TEXT,
            notify_type=_TONES[notice.event],
            log_level=logging.WARNING,
        ) as result:
            if result:
                return
            said = " ".join(entry.message for entry in result.logs())
        if status := re.search(r"\berror=(\d{3})\b", said):
            raise Undelivered(f"The service answered {status[1]}.")
        if "connection error" in said.lower():
            raise Undelivered("The service could not be reached, or did not answer in time.")
        raise Undelivered("Apprise could not send it. Try the URL with `apprise -vv -b test URL`.")

    def _service(self, link: str) -> NotifyBase | None:
        """New for each notice: a try that was given up on may still be using the last."""
        asset = AppriseAsset(
            app_id="Interlock",
            app_desc="Interlock",
            app_url=link,
            image_url_mask="",
            image_url_logo="",
            async_mode=False,
            http_redirects=False,
        )
        return Apprise.instantiate(self._url, asset=asset)
