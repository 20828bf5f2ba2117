"""Reads what pages and the API say about runs and cards of agents that run elsewhere.

Each function reads for a whole list at once. Callers have already been allowed to read the runs.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet

from interlock.governance.masks import masked_values
from interlock.models import OutsideCall, Review, Run, Thread
from interlock.protocol import masks, pieces
from interlock.protocol.decisions import APPROVALS
from interlock.protocol.origins import Via
from interlock.protocol.values import Json
from interlock.runs import large_values


@dataclass(frozen=True)
class Whereabouts:
    """Of one run."""

    thread: Thread
    # The MCP servers that it has called. The empty name stands for the call API.
    servers: list[str]

    @property
    def doors(self) -> str:
        return ", ".join(map(door_words, self.servers))


def door_of(server: str) -> Via:
    return Via.MCP if server else Via.API


def door_words(server: str) -> str:
    return f"MCP server {server}" if server else "call API"


def name_of(thread: Thread) -> str | None:
    """As its caller has written it. None once the thread is pruned."""
    name: str | None = thread.metadata.get("name")
    return name


def whereabouts(runs: Iterable[Run]) -> dict[UUID, Whereabouts]:
    """Of those among these runs that are elsewhere."""
    outside = [run for run in runs if run.is_outside]
    threads = Thread.objects.in_bulk({run.thread_id for run in outside})
    used = OutsideCall.objects.filter(run__in=outside).values_list("run", "server").distinct()
    servers = defaultdict(list)
    for run_id, server in used.order_by("server"):
        servers[run_id].append(server)
    return {run.pk: Whereabouts(threads[run.thread_id], servers[run.pk]) for run in outside}


def calls_of(reviews: Iterable[Review]) -> dict[UUID, OutsideCall]:
    """By review, each with its run's thread. A call may have had several cards."""
    keys = {review.pk: UUID(review.call_key) for review in reviews if review.run.is_outside}
    calls = OutsideCall.objects.select_related("run__thread").in_bulk(set(keys.values()))
    return {review_id: calls[key] for review_id, key in keys.items() if key in calls}


def is_redefined(call: OutsideCall, review: Review) -> bool:
    """Whether the review was opened because its tool has changed since an approval."""
    return call.is_redefined and call.review_id == review.pk


def uncollected(run: Run) -> QuerySet[OutsideCall]:
    """Its calls that are approved, and whose caller has yet to come back for that."""
    calls = run.outside_calls.filter(
        collect_within__isnull=False, review__decision_type__in=APPROVALS
    )
    return calls.select_related("review").defer("context").order_by("review__closed_at")


def lapses_at(call: OutsideCall, review: Review) -> datetime | None:
    """When the review's approval lapses. None unless that waits for its caller."""
    is_approved = review.decision is not None and review.decision.lets_it_run
    if is_approved and review.closed_at and call.collect_within and call.review_id == review.pk:
        return review.closed_at + call.collect_within
    return None


@dataclass(frozen=True)
class Result:
    """What a call has returned, masked. Unless it `is_read`, it was too large to read here."""

    value: Json = None
    is_read: bool = True


def results(run: Run, effect_ids: Collection[UUID], most_large: int) -> dict[UUID, Result]:
    """Of those effects that still have one. Of the large ones, only the latest are read."""
    effects = run.effects.filter(pk__in=effect_ids, result_format__endswith="json")
    found = list(effects.only("run", "thread", "result", "result_format").order_by("-created_at"))
    if not found:
        return {}
    large = [each for each in found if each.result_format.startswith(pieces.IN_PIECES)]
    unread = {each.pk: Result(is_read=False) for each in large[most_large:]}
    wanted = [each for each in found if each.pk not in unread]
    secrets = masked_values.of_thread(run.thread_id)
    secrets.names = masks.names_in(run.masks)
    of_servers = run.outside_calls.filter(effect__in=wanted).exclude(server="")
    from_mcp = set(of_servers.values_list("effect", flat=True))
    read = {}
    for effect, (_, data) in zip(wanted, large_values.results_of(wanted), strict=True):
        value = json.loads(data)
        read[effect.pk] = Result(secrets.hide(_as_text(value) if effect.pk in from_mcp else value))
    return unread | read


def _as_text(result: Json) -> Json:
    """An MCP tool's result as its text, if that is all its content."""
    match result:
        case {"content": [_, *_] as blocks} if all(each.get("type") == "text" for each in blocks):
            return "\n".join(each["text"] for each in blocks)
    return result
