"""A worker puts a gateway request to the guard, with the connection that would run it in hand.

So `proceed`, which is given once, goes straight to the one who acts on it. No approval is spent on
a server that is down, or on a tool that the server now defines differently.
"""

from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from interlock.database import prepared
from interlock.governance.gateway import endings, requests
from interlock.governance.outside import answers, asking, finding
from interlock.models import GatewayRequest, Person, Token
from interlock.protocol import gateway, origins, schemas, values
from interlock.protocol.errors import Invalid, Refusal, TooMany
from interlock.protocol.gateway import Reply, Stage, Wanted
from interlock.protocol.outside import Answer, Asked, Outcome, Verdict
from interlock.protocol.states import EffectStatus
from interlock.protocol.upstreams import Upstream
from interlock.protocol.values import Json
from interlock.runs import outside_runs

_NOTE_CALL = (
    "UPDATE interlock_gatewayrequest SET run_id = %s, call_id = %s, tries = %s WHERE id = %s"
)


@prepared.query
def _locked(request_id: UUID) -> QuerySet[GatewayRequest]:
    held = GatewayRequest.objects.select_for_update().filter(pk=request_id).exclude(held_until=None)
    return held.annotate(now=Now())


@prepared.query
def _token(token_id: UUID) -> QuerySet[Token]:
    valid = Token.objects.filter(person__is_active=True).exclude(expires_at__lte=Now())
    return valid.filter(pk=token_id).select_related("person")


def admit(request_id: UUID, wanted: Wanted, upstream: Upstream, tool: Json) -> Answer | None:
    """The verdict `proceed`, or None once the request has its reply. `tool` is its definition."""
    try:
        asked = _asked(wanted, upstream, tool)
        with origins.through(origins.Via.MCP, UUID(wanted.token_id)):
            return _admit(request_id, wanted, upstream, asked)
    except TooMany as refusal:
        endings.reply(request_id, Reply(Stage.TOO_MANY, refusal.message))
    except Refusal as refusal:
        endings.reply(request_id, gateway.not_run(refusal.message))
    return None


def _asked(wanted: Wanted, upstream: Upstream, tool: Json) -> Asked:
    if problems := schemas.problems(tool["inputSchema"], wanted.args, "args"):
        raise Invalid.at(problems)
    # Servers keep changing details of their own in `_meta`, which no reviewer sees.
    defined = {key: value for key, value in tool.items() if key != "_meta"}
    return Asked(
        tool=tool["name"],
        args=wanted.args,
        thread=wanted.thread,
        schema=tool["inputSchema"],
        description=tool.get("description", ""),
        server=upstream.name,
        definition=values.digest([upstream.address, defined]),
        is_read_only=upstream.takes_as_read_only(tool),
    )


@transaction.atomic
def _admit(request_id: UUID, wanted: Wanted, upstream: Upstream, asked: Asked) -> Answer | None:
    request = prepared.first(_locked(request_id))
    if request is None:
        return None
    if request.tries is not None:
        # This has committed before, and the worker never learnt that.
        unsent = Outcome(status=EffectStatus.FAILED, error="The database was lost before it began.")
        endings.conclude(request, unsent)
        return None
    now = request.now  # type: ignore[attr-defined]
    if request.is_cancelled or request.wanted_until is None or request.wanted_until < now:
        raise Refusal("Its caller was no longer known to be waiting.")
    if (token := prepared.first(_token(UUID(wanted.token_id)))) is None:
        raise Refusal("This token has expired, or has been revoked.")
    if requests.upstream_for(wanted.service, wanted.server) != upstream:
        raise Refusal(f"[mcp.{upstream.name}] has just been changed. Make the call again.")
    answer = _of_closed_call(request, token.person, asked) or asking.ask(token.person, asked)
    prepared.later(_NOTE_CALL, [answer.run_id, answer.id, answer.tries, request_id])
    if answer.verdict == Verdict.PROCEED:
        return answer
    endings.reply(request_id, gateway.reply_to(answer))
    return None


def _of_closed_call(request: GatewayRequest, service: Person, asked: Asked) -> Answer | None:
    """Two requests may wait for one call. The slower one must not become a second call."""
    if request.call_id is None:
        return None
    # The locks that `ask` takes, in its order.
    outside_runs.lock_latest(service, asked.thread)
    call = finding.lock(request.call_id)
    return None if call.is_open else answers.standing(call)
