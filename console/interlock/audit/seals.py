"""Seals the chain, and keeps each seal for the feeds."""

from django.db import connection, transaction

from interlock.audit import signing
from interlock.models import Seal, Subscription
from interlock.protocol.notices import AUDIT

# An arbitrary key for Postgres's advisory locks.
_SEALING_LOCK = 0x1E7E715E


@transaction.atomic
def write(seq: int, hash: str) -> None:
    if not Subscription.objects.filter(events__contains=[AUDIT]).exists():
        signing.write_seal(seq, hash)
        return
    with connection.cursor() as cursor:
        # A feed would pass over a seal that commits after a later one.
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_SEALING_LOCK])
    seal = signing.write_seal(seq, hash)
    Seal.objects.get_or_create(
        signature=seal["signature"], defaults={"seq": seal["seq"], "record": seal}
    )
