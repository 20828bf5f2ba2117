"""Puts a run's messages and audit entries into words, for its timeline."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from interlock.audit import erasures, headlines, person_changes
from interlock.audit.search import fill_in_arguments, id_in
from interlock.models import AuditEntry, Message, Run
from interlock.protocol.decisions import VERDICTS
from interlock.protocol.rules import DEFAULT_RULE
from interlock.protocol.states import ReviewKind
from interlock.protocol.values import Json
from interlock.runs import elsewhere, long_texts
from interlock.web.presenters import questions

_ASKING = ("review.opened", "review.decided")
_UNDOING = ("thread.", "effect.compensat")
# No effect shows the arguments of these calls.
_UNJOURNALLED = ("call.unguarded", "call.by_provider")
_REFUSALS = ("call.refused", "policy.denied")
_WITH_RESULT = ("effect.succeeded", "effect.happened")
# A result may be megabytes. Earlier large ones are read only when somebody opens them.
_MOST_LARGE_RESULTS = 20
_ROLES = {"human": ("user", "User", "human"), "ai": ("bot", "Agent", "model")}


@dataclass(frozen=True, kw_only=True)
class Step:
    key: str
    at: datetime
    icon: str
    headline: str
    owner: str
    tone: str = ""
    text: long_texts.Preview
    data: Json = None
    # Of a call of an agent that runs elsewhere, which has no messages to show it.
    result: elsewhere.Result | None = None
    attachments: Json = None
    is_speech: bool = False
    nested: bool = False
    can_be_rewound: bool = False
    rewound: bool = False
    dropped: bool = False
    damaged: bool = False

    @property
    def is_blank(self) -> bool:
        """As a reply that only calls tools is."""
        return self.is_speech and not self.text and not self.attachments


def of(items: list[Message | AuditEntry], run: Run) -> list[Step]:
    entries = [item for item in items if isinstance(item, AuditEntry)]
    fill_in_arguments(entries)
    erasures.prefetch(entries)
    results = _results(entries, run) if run.is_outside else {}
    return [
        _said(item) if isinstance(item, Message) else _recorded(item, run, results.get(item.seq))
        for item in items
    ]


def _results(entries: list[AuditEntry], run: Run) -> dict[int, elsewhere.Result]:
    """By the number of the entry in which each call succeeded."""
    succeeded = {
        effect_id: entry.seq
        for entry in entries
        if entry.action in _WITH_RESULT and (effect_id := id_in(entry, "effect_id"))
    }
    found = elsewhere.results(run, succeeded, _MOST_LARGE_RESULTS)
    return {succeeded[effect_id]: result for effect_id, result in found.items()}


def _said(message: Message) -> Step:
    other = (
        ("corner-down-right", f"Result of {message.name or 'a tool'}", "workflow")
        if message.role == "tool"
        else ("message-square", message.role.capitalize(), "workflow")
    )
    icon, headline, owner = _ROLES.get(message.role, other)
    return Step(
        key=str(message.pk),
        at=message.created_at,
        icon=icon,
        headline=headline,
        owner=owner,
        tone="bad" if message.is_error else "",
        text=long_texts.preview_of(message),
        attachments=message.attachments,
        is_speech=True,
        nested=bool(message.namespace),
        can_be_rewound=message.can_be_rewound,
        rewound=not message.active,
        dropped=message.dropped,
    )


def _recorded(entry: AuditEntry, run: Run, result: elsewhere.Result | None) -> Step:
    icon, tone, _ = headlines.of(entry.action, is_outside=run.is_outside)
    rewound_from = run.rewound_from
    detail = entry.facts
    data = None
    is_first_try = entry.action == "effect.started" and detail.get("try") == 1
    if is_first_try or entry.action in _UNJOURNALLED or entry.decision_made == "edit":
        data = detail.get("approved_args", detail.get("args"))
    elif run.is_outside and entry.action in _REFUSALS and isinstance(detail.get("args"), dict):
        data = detail["args"]
    elif "answer" in detail:
        data = {"answer": detail["answer"]}
    elif entry.action == "review.opened" and detail.get("kind") == ReviewKind.QUESTION:
        data = None if entry.erased_by else {"question": questions.in_words(detail.get("question"))}
    text = remark(entry)
    if text == detail.get("needs"):
        text = f"It needs {text}."
    return Step(
        key=str(entry.seq),
        at=entry.at,
        icon=icon,
        headline=_headline(entry, {}, run.is_outside),
        owner=entry.owner,
        tone=tone,
        text=long_texts.preview(text),
        data=data,
        result=result,
        damaged=bool(entry.damage),
        rewound=bool(rewound_from and entry.at >= rewound_from)
        and not entry.action.startswith(_UNDOING),
    )


def worded(entries: list[AuditEntry]) -> list[tuple[AuditEntry, str, str]]:
    """Each with its headline and its remark."""
    changes = person_changes.of(entries)
    outside = _outside_runs(entries)
    return [
        (
            entry,
            _headline(entry, changes, entry.run_id in outside),
            changes[entry.seq].remark if entry.seq in changes else remark(entry),
        )
        for entry in entries
    ]


def headline(entry: AuditEntry) -> str:
    return _headline(entry, person_changes.of([entry]), bool(_outside_runs([entry])))


def _outside_runs(entries: list[AuditEntry]) -> set[UUID]:
    """Those of an agent that runs elsewhere, for the entries that are then worded otherwise."""
    runs = {entry.run_id for entry in entries if entry.run_id and entry.action in headlines.OUTSIDE}
    return set(Run.objects.filter(pk__in=runs, is_outside=True).values_list("pk", flat=True))


def _headline(
    entry: AuditEntry, changes: dict[int, person_changes.Change], is_outside: bool
) -> str:
    detail = entry.facts
    if entry.action not in headlines.ENTRIES:
        return entry.action
    template = headlines.of(entry.action, is_outside=is_outside)[2]
    if detail.get("kind") == ReviewKind.UNKNOWN_OUTCOME and entry.action in _ASKING:
        template = headlines.SETTLING.get(entry.decision, headlines.ASKING_OPERATOR)
    elif entry.action == "review.voted" and entry.decision_made == "edit":
        template = headlines.EDITING_VOTE
    elif entry.action == "run.created" and detail.get("via") == "schedule":
        template = headlines.SCHEDULED_START
    elif entry.action == "policy.held" and detail.get("rule") == DEFAULT_RULE:
        template = headlines.HELD_BY_DEFAULT
    editor, tries = entry.edited_by, detail.get("try")
    words = template.format(
        actor=entry.actor
        or (headlines.COMMAND_LINE if entry.owner == "human" else entry.owner.capitalize()),
        person=detail.get("person") or detail.get("service", "somebody"),
        change=changes[entry.seq].headline if entry.seq in changes else "",
        rule=detail.get("rule", "?"),
        group=detail.get("group", "another group"),
        editor=f", as edited by {editor}" if editor and entry.decision_made != "edit" else "",
        server=f" on the MCP server {detail['server']}" if detail.get("server") else "",
        scope=detail.get("scope", "runs"),
        settler=entry.actor or "its reconcile function",
        attempt=detail.get("attempt", "?"),
        worker=detail.get("worker", "a worker"),
        subject=entry.tool or f"a {detail.get('kind', 'question')}",
        verdict=VERDICTS.get(entry.decision_made, "decided"),
        again=f", try {tries}" if isinstance(tries, int) and tries > 1 else "",
    )
    if is_outside and entry.action == "run.cancelled":
        stop = detail.get("stop_confirmed")
        words += headlines.STOPPED_OUTSIDE[None if stop is None else bool(stop)]
    elif "stop_confirmed" in detail:
        words += headlines.STOPPED[bool(detail["stop_confirmed"])]
    return words


def remark(entry: AuditEntry) -> str:
    names = ("message", "reason", "error", "needs", "comment")
    said = str(next(filter(None, map(entry.facts.get, names)), ""))
    note = entry.facts.get("note")
    return f"{said}\nNote: {note}".lstrip() if note else said
