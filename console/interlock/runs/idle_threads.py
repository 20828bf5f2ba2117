"""Which threads may be pruned."""

from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from interlock.models import Effect, Review, Run, Thread
from interlock.protocol.states import ENDED, EffectStatus, ReviewStatus


def prunable(days: int) -> QuerySet[Thread]:
    """Oldest first: those with nothing open and no hold, on which nothing has
    happened for so many days."""
    cutoff = Now() - timedelta(days=days)
    runs = Run.objects.filter(thread=OuterRef("pk"))
    reviews = Review.objects.filter(run__thread=OuterRef("pk"))
    effects = Effect.objects.filter(thread=OuterRef("pk"))
    return Thread.objects.filter(
        Exists(runs),
        ~Exists(runs.filter(~Q(status__in=ENDED) | Q(status_at__gte=cutoff))),
        # An unknown outcome may be settled long after its run has ended.
        ~Exists(reviews.filter(Q(status=ReviewStatus.PENDING) | Q(closed_at__gte=cutoff))),
        ~Exists(effects.filter(status__in=[EffectStatus.STARTED, EffectStatus.UNKNOWN])),
        pruned_at=None,
        hold=None,
        created_at__lt=cutoff,
    ).order_by("created_at")
