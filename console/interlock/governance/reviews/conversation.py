"""What the user said before a card's run, without which "Yes, do it" means nothing."""

from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet

from interlock.database import prepared
from interlock.models import Message, Run
from interlock.runs import long_texts

_MOST = 2


@prepared.query
def _asked(thread_id: UUID, run_id: UUID, moment: datetime) -> QuerySet[Message]:
    said = Message.objects.filter(thread=thread_id, active=True, role="human", namespace="")
    earlier = said.filter(created_at__lt=moment).exclude(run=run_id).exclude(text="")
    return long_texts.with_previews(earlier).order_by("-created_at")[:_MOST]


def requests_before(run: Run) -> list[Message]:
    return _asked(run.thread_id, run.pk, run.created_at)[::-1]
