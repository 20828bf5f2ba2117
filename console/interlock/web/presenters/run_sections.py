"""A run's request, input, traceback and output, as its page shows them."""

import functools
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.template.loader import render_to_string

from interlock.models import Agent, Run, Secret
from interlock.protocol import titles
from interlock.protocol.states import RunStatus
from interlock.protocol.values import Json
from interlock.runs import long_texts


@dataclass(frozen=True)
class Sections:
    """As HTML."""

    request: str
    above: str
    below: str


@dataclass(frozen=True)
class Request:
    """What a run was asked: its last message, and the `rest` of its input."""

    text: str
    content: Json
    rest: Json


def request_of(input: Json, *, is_chat: bool) -> Request:
    if not is_chat:
        return Request("", None, input)
    given = input if isinstance(input, dict) else {"messages": input}
    content = titles.last_content(given.get("messages"))
    rest = {name: value for name, value in given.items() if name != "messages"}
    return Request(titles.text_of(content), content, rest)


def of(run: Run, agent: Agent | None) -> Sections:
    """These may be megabytes to read, so a push reads them only if they can have changed."""
    secrets = Secret.objects.filter(thread=run.thread_id).count()
    ending = run.status if run.has_ended else ""
    is_chat = bool(agent and agent.takes_messages)
    return _rendered(run.pk, is_chat, ending, run.thread.pruned_at, secrets)


@functools.lru_cache(maxsize=128)
def _rendered(
    run_id: UUID, is_chat: bool, ending: str, _pruned_at: datetime | None, _secrets: int
) -> Sections:
    run = Run.objects.only("input", "trace", "compensates", "thread").get(pk=run_id)
    has_output = ending == RunStatus.SUCCEEDED and (not is_chat or run.compensates_id)
    context = {
        "run": run,
        "asked": request_of(run.input, is_chat=is_chat),
        "has_output": has_output,
        "output": long_texts.output(run) if has_output else None,
    }
    names = ("request", "input", "ending")
    return Sections(*(render_to_string(f"runs/{name}.html", context) for name in names))
