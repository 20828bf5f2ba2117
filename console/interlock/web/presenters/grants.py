"""The form that gives a grant with an approval, and the tag that lists a run's grants."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from django import template
from django.utils import timezone

from interlock.accounts import access
from interlock.governance.grants import conditions, grant_list, using
from interlock.models import Grant, Person, Review, Run
from interlock.protocol.decisions import DecisionType
from interlock.protocol.states import ReviewKind
from interlock.protocol.values import Json
from interlock.web.presenters import arguments
from interlock.web.presenters.arguments import CONTENTS, MAIL_HEADERS, PATHS

register = template.Library()

# The form's `type`. The decision that it makes is an approval.
FORM = "grant"
_LENGTHS = {"15m": "15 minutes", "1h": "1 hour", "8h": "8 hours", "24h": "24 hours"}
_USUAL_LENGTH = "1h"


@dataclass(frozen=True)
class Pin:
    """An argument's tick box. It goes by position, since a name may hold any character."""

    input_name: str
    name: str
    is_ticked: bool
    is_left_out: bool


@dataclass(frozen=True)
class Offer:
    obstacle: str
    pins: list[Pin]
    length: str

    lengths = _LENGTHS


@dataclass(frozen=True)
class Row:
    grant: Grant
    status: str
    may_revoke: bool


@register.simple_tag
def grant_offer(person: Person, review: Review, draft: Mapping[str, str]) -> Offer | None:
    """None on a card that nobody could approve as a call."""
    if review.kind != ReviewKind.TOOL_CALL or DecisionType.APPROVE not in review.allowed:
        return None
    sent = draft if draft.get("type") == FORM else None
    length = draft.get("expires_after", _USUAL_LENGTH)
    return Offer(conditions.obstacle(review, person), _pins(review, sent), length)


def asked_for(review: Review, form: Mapping[str, str]) -> dict[str, Json]:
    """The form as the `grant` of a decision's body."""
    pinned = [pin.name for pin in _pins(review, form) if pin.is_ticked]
    return {"pinned": pinned, "expires_after": form.get("expires_after")}


def _pins(review: Review, sent: Mapping[str, str] | None) -> list[Pin]:
    given = list(review.args or ())
    names = given + sorted(using.argument_names(review).difference(given))
    free = _written_to_file(review.args or {}, review.tool) if sent is None else set()
    return [
        Pin(
            input_name=f"pin-{place}",
            name=name,
            is_ticked=name not in free if sent is None else f"pin-{place}" in sent,
            is_left_out=name not in given,
        )
        for place, name in enumerate(names)
    ]


def _written_to_file(args: dict[str, Json], tool: str) -> set[str]:
    """It differs with each call, so a grant that pinned it would cover none.

    Any other text may be the very thing to judge: a mail's file is only its attachment, and a
    patch names its own files.
    """
    if args.keys() & MAIL_HEADERS or not any(_names_file(args.get(name)) for name in PATHS):
        return set()
    shown = arguments.rows(args, tool)
    if any(row.look == "patch" for row in shown):
        return set()
    written = {row.name for row in shown if row.look == "file" and row.name in CONTENTS}
    written.update(name for row in shown if row.look == "diff" for name in row.name.split(" → "))
    # Any further text in an edit may name another file.
    edits = [row for row in shown if row.name.startswith("edits[") and row.name not in args]
    if edits and all(row.look == "diff" or isinstance(row.value, int) for row in edits):
        written.add("edits")
    return written


def _names_file(path: Json) -> bool:
    return isinstance(path, str) and path.strip().rpartition("/")[2] not in ("", ".", "..")


def rows(person: Person, grants: Iterable[Grant]) -> list[Row]:
    now = timezone.now()
    found = [(grant, grant.status_at(now)) for grant in grants]
    return [
        Row(grant, status, status == "active" and access.may_revoke_grants(person, grant.run))
        for grant, status in found
    ]


@register.inclusion_tag("grants/of_run.html", takes_context=True)
def run_grants(context: template.Context, run: Run) -> dict[str, Any]:
    person = context["person"]
    found = grant_list.list_grants(person, run=run.pk).order_by("created_at")
    return {"rows": rows(person, found), "run": run, "form_key": context.get("form_key")}
