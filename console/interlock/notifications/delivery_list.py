"""Deliveries, for the admins' page."""

from collections.abc import Mapping

from django.db.models import Q, QuerySet

from interlock.accounts import access
from interlock.models import Delivery, Person, Subscription
from interlock.models.deliveries import FAILED, FAILING, PENDING
from interlock.notifications.feeds import feed_list
from interlock.protocol.errors import Invalid
from interlock.protocol.notices import AUDIT, Channel, DeliveryStatus
from interlock.protocol.states import Role

STATES = {
    "trouble": FAILING | FAILED,
    "pending": PENDING & Q(error=""),
    "failing": FAILING,
    "failed": FAILED,
    "sent": Q(status=DeliveryStatus.SENT),
    "skipped": Q(status=DeliveryStatus.SKIPPED),
}


def matching(person: Person, filters: Mapping[str, str]) -> QuerySet[Delivery]:
    access.require(access.may_manage(person), "notifications need the admin role")
    rows = Delivery.objects.filter(
        **{name: filters[name] for name in ("id", "destination", "event") if name in filters}
    )
    if "state" not in filters:
        return rows
    if filters["state"] not in STATES:
        raise Invalid.at({"state": f"Choose from: {', '.join(STATES)}."})
    return rows.filter(STATES[filters["state"]])


def trouble_count(person: Person) -> int:
    if not access.may_manage(person):
        return 0
    return matching(person, {"state": "trouble"}).count() + feed_list.failing_count()


def destinations() -> list[str]:
    """Those that get deliveries, which a feed does not."""
    names = Subscription.objects.exclude(events=[AUDIT]).values_list("destination", flat=True)
    return list(names.order_by("destination").distinct())


def without_address() -> list[str]:
    """The people whom mail to the deciders would miss without any sign of it."""
    if not Subscription.objects.filter(channel=Channel.EMAIL, addresses=[]).exists():
        return []
    people = Person.objects.filter(email="").order_by("username")
    return [each.username for each in people if access.holds(each, Role.REVIEWER, Role.OPERATOR)]
