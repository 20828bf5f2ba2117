"""Giving a grant with an approval, and revoking one."""

from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db import transaction

from interlock import live
from interlock.accounts import access
from interlock.audit import trail
from interlock.governance.grants import conditions, grant_list, using
from interlock.models import Grant, Person, Review
from interlock.protocol import durations
from interlock.protocol.decisions import Decision, DecisionType
from interlock.protocol.errors import Invalid
from interlock.protocol.states import Owner
from interlock.protocol.values import Json
from interlock.runs.transitions import lock_run

_USUAL = "1h"
_LONGEST = timedelta(days=7)
_MOST_USES = 1_000_000


@dataclass(frozen=True)
class Wish:
    pinned: list[str]
    uses: int | None
    lasts: timedelta


def validated(person: Person, review: Review, decision: Decision, asked: Json) -> Wish:
    """`asked` is the `grant` of a decision's body."""
    if decision.type != DecisionType.APPROVE:
        raise Invalid.at({"grant": "A grant goes only with an approval."})
    if why := conditions.obstacle(review, person):
        raise Invalid.at({"grant": why})
    if not isinstance(asked, dict) or asked.keys() - {"pinned", "uses", "expires_after"}:
        raise Invalid.at({"grant": "This must be an object of pinned, uses and expires_after."})
    return Wish(
        _pinned(review, asked.get("pinned")),
        _uses(asked.get("uses")),
        _lasts(asked.get("expires_after")),
    )


def give(person: Person, review: Review, wish: Wish) -> None:
    """For a review that this person has just approved. The caller holds the run's lock."""
    run = review.run
    grant = Grant.objects.create(
        run=run,
        review=review,
        granter=person,
        tool=review.tool,
        pinned=wish.pinned,
        uses=wish.uses,
        expires_at=run.locked_at + wish.lasts,
    )
    detail: dict[str, object] = {
        "grant_id": grant.pk,
        "review_id": review.pk,
        "pinned": grant.pinned_args,
        "uses": grant.uses,
        "expires_at": grant.expires_at,
    }
    _record("grant.created", person, grant, detail)
    using.on_open_cards(grant)


@transaction.atomic
def revoke(*, person: Person, grant_id: UUID) -> Grant:
    """It also holds back a call that the grant has covered, and that has not started yet."""
    run = lock_run(grant_list.get_grant(person, grant_id).run_id)
    access.require(
        access.may_revoke_grants(person, run),
        "revoking a grant needs the reviewer or operator role",
    )
    grant = grant_list.get_grant(person, grant_id)
    if not (grant.revoked_by or run.has_ended):
        grant.revoked_by = person.username
        grant.save(update_fields=["revoked_by"])
        detail = {"grant_id": grant.pk, "granted_by": grant.granter.username, "used": grant.used}
        _record("grant.revoked", person, grant, {**detail})
    return grant


def _record(action: str, person: Person, grant: Grant, detail: dict[str, object]) -> None:
    run, actor = grant.run, person.username
    trail.record(action, owner=Owner.HUMAN, actor=actor, run=run, tool=grant.tool, detail=detail)
    live.run_changed(run.pk)


def _pinned(review: Review, names: Json) -> list[str]:
    if names is None:
        return []
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise Invalid.at({"grant.pinned": "This must be a list of argument names."})
    known = using.argument_names(review)
    if strange := [name for name in names if name not in known]:
        choice = f"Choose from: {', '.join(sorted(known))}." if known else "It has none."
        raise Invalid.at({"grant.pinned": f"The tool has no argument {strange[0]!r}. {choice}"})
    return list(dict.fromkeys(names))


def _uses(given: Json) -> int | None:
    if given is not None and not (type(given) is int and 1 <= given <= _MOST_USES):
        raise Invalid.at({"grant.uses": f"Give a whole number from 1 to {_MOST_USES:,}."})
    uses: int | None = given
    return uses


def _lasts(given: Json) -> timedelta:
    try:
        seconds = durations.seconds(_USUAL if given is None else given)
    except ValueError as error:
        raise Invalid.at({"grant.expires_after": str(error)}) from None
    if seconds > _LONGEST.total_seconds():
        raise Invalid.at({"grant.expires_after": f"A grant lasts at most {_LONGEST.days} days."})
    return timedelta(seconds=seconds)
