"""Puts a run's messages and audit entries into words, for its timeline."""

from dataclasses import dataclass
from datetime import datetime

from interlock.audit.search import fill_in_arguments
from interlock.models import AuditEntry, Message
from interlock.protocol.decisions import VERDICTS
from interlock.protocol.states import ReviewKind
from interlock.protocol.values import Json

# By action: icon, tone and headline.
_ENTRIES = {
    "run.created": ("play", "", "{actor} started the run"),
    "run.running": ("loader", "", "Attempt {attempt} began on {worker}"),
    "run.queued": ("clock", "", "Back in the queue"),
    "run.waiting": ("pause", "", "Waiting for a person"),
    "run.cancel_requested": ("ban", "bad", "{actor} asked to cancel"),
    "run.cancelling": ("ban", "", "Stopping its processes"),
    "run.cancelled": ("ban", "bad", "Cancelled"),
    "run.succeeded": ("circle-check", "good", "Succeeded"),
    "run.failed": ("circle-x", "bad", "Failed"),
    "review.opened": ("hand", "wait", "Put {subject} to a person"),
    "review.decided": ("user-check", "accent", "{actor} {verdict} {subject}{editor}"),
    "review.voted": ("user-check", "accent", "{actor} voted for {subject}"),
    "review.escalated": ("users", "wait", "The review of {subject} went to {group} too"),
    "review.expired": ("clock", "bad", "The review of {subject} expired"),
    "policy.allowed": ("shield-check", "good", 'The rule "{rule}" allowed {subject}{editor}'),
    "policy.held": (
        "shield-check",
        "wait",
        'The rule "{rule}" wants a review of {subject}{editor}',
    ),
    "policy.denied": ("shield-check", "bad", 'The rule "{rule}" denied {subject}{editor}'),
    "policy.loaded": ("shield-check", "", "A worker loaded other rules"),
    "review.withdrawn": ("x", "", "Withdrew the review of {subject}"),
    "call.refused": ("shield-check", "bad", "Refused to run {subject}"),
    "call.unguarded": ("triangle-alert", "wait", "The graph handled {subject} without the guard"),
    "call.by_provider": ("wrench", "", "The model's provider ran {subject} on its own side"),
    "effect.started": ("wrench", "", "Started {subject}{again}"),
    "effect.resumed": ("wrench", "", "Went on with {subject}"),
    "effect.paused": ("pause", "", "{subject} paused to ask"),
    "effect.succeeded": ("check", "good", "{subject} succeeded"),
    "effect.failed": ("x", "bad", "{subject} failed"),
    "effect.unknown": ("triangle-alert", "wait", "The outcome of {subject} is unknown"),
    "effect.happened": ("check", "good", "{subject} did take effect, says {settler}"),
    "effect.did_not_happen": ("x", "", "{subject} did not take effect, says {settler}"),
    "effect.unreconciled": ("info", "", "The reconcile function of {subject} could not tell"),
    "effect.compensation_requested": ("undo-2", "accent", "{actor} asked to compensate {subject}"),
    "effect.compensated": ("undo-2", "good", "{subject} was compensated"),
    "thread.rewound": ("rotate-ccw", "accent", "{actor} rewound the thread"),
    "thread.updated": ("pencil", "", "{actor} changed a thread's metadata"),
    "thread.deleted": ("x", "", "{actor} deleted the thread"),
    "thread.pruned": ("clock", "", "{actor} pruned the thread"),
    "stop.engaged": ("ban", "bad", "{actor} stopped {scope}"),
    "stop.released": ("play", "", "{actor} released the stop of {scope}"),
    "schedule.created": ("clock", "", "{actor} created a schedule"),
    "schedule.changed": ("clock", "", "{actor} changed a schedule"),
    "schedule.paused": ("pause", "", "{actor} paused a schedule"),
    "schedule.resumed": ("play", "", "{actor} resumed a schedule"),
    "schedule.deleted": ("x", "", "{actor} deleted a schedule"),
    "schedule.fired": ("clock", "", "A schedule fired for {person}"),
    "schedule.skipped": ("ban", "", "A schedule of {person} skipped a firing"),
    "schedule.missed": ("triangle-alert", "wait", "A schedule of {person} missed its time"),
    "schedule.failed": ("circle-x", "bad", "A schedule of {person} failed to fire"),
    "store.put": ("pencil", "", "{actor} wrote an item to the store"),
    "store.deleted": ("x", "", "{actor} deleted an item from the store"),
    "audit.exported": ("scroll-text", "", "{actor} exported the audit trail"),
    "notification.retried": ("bell", "", "{actor} retried notifications"),
    "notification.dismissed": ("bell", "", "{actor} dismissed failed notifications"),
    "person.added": ("user", "", "{actor} added {person}"),
    "person.changed": ("user", "", "{actor} changed {person}"),
    "person.signed_in": ("user", "", "{actor} signed in"),
    "person.signed_out": ("user", "", "{actor} signed out"),
    "person.sign_in_failed": ("user", "bad", "A sign-in as {person} failed"),
    "person.sign_in_refused": ("user", "bad", "A sign-in as {person} was refused"),
    "person.provisioned": ("user", "", "Single sign-on added {person}"),
    "person.synced": ("user", "", "Single sign-on changed {person}"),
    "person.totp_enabled": ("shield-check", "", "{actor} turned on an authenticator app"),
    "person.totp_disabled": ("user", "", "{actor} turned off their authenticator app"),
    "person.totp_reset": ("user", "", "{actor} reset the two-step sign-in of {person}"),
    "person.totp_failed": ("user", "bad", "A code or passkey for {person} was refused"),
    "person.passkey_added": ("shield-check", "", "{actor} added a passkey"),
    "person.passkey_removed": ("user", "", "{actor} removed a passkey"),
    "person.recovery_codes_created": ("shield-check", "", "{actor} got new recovery codes"),
    "person.recovery_codes_removed": ("user", "", "The recovery codes of {person} were removed"),
    "person.recovery_code_used": ("user", "", "{actor} used a recovery code"),
    "token.created": ("user", "", "{actor} created a token for {person}"),
    "token.revoked": ("user", "", "{actor} revoked a token of {person}"),
}
_SETTLING = {
    "happened": "{actor} settled {subject}: it happened",
    "did_not_happen": "{actor} settled {subject}: it did not happen",
    "give_up": "{actor} gave up on the outcome of {subject}",
}
_EDITING_VOTE = "{actor} edited {subject}, and voted for it"
ACTIONS = sorted(_ENTRIES)
_UNDOING = ("thread.", "effect.compensat")
# No effect shows the arguments of these calls.
_UNJOURNALLED = ("call.unguarded", "call.by_provider")
_ROLES = {"human": ("user", "User", "human"), "ai": ("bot", "Agent", "model")}


@dataclass(frozen=True, kw_only=True)
class Step:
    key: str
    at: datetime
    icon: str
    headline: str
    owner: str
    tone: str = ""
    text: str = ""
    data: Json = None
    attachments: Json = None
    is_speech: bool = False
    nested: bool = False
    can_be_rewound: bool = False
    rewound: bool = False
    dropped: bool = False
    damaged: bool = False


def of(items: list[Message | AuditEntry], rewound_from: datetime | None) -> list[Step]:
    fill_in_arguments([item for item in items if isinstance(item, AuditEntry)])
    steps = [_said(i) if isinstance(i, Message) else _recorded(i, rewound_from) for i in items]
    return [step for step in steps if step.text or step.attachments or not step.is_speech]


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
        text=message.text,
        attachments=message.attachments,
        is_speech=True,
        nested=bool(message.namespace),
        can_be_rewound=message.can_be_rewound,
        rewound=not message.active,
        dropped=message.dropped,
    )


def _recorded(entry: AuditEntry, rewound_from: datetime | None) -> Step:
    icon, tone, _ = _ENTRIES.get(entry.action, ("info", "", ""))
    detail = entry.facts
    data = None
    is_first_try = entry.action == "effect.started" and detail.get("try") == 1
    if is_first_try or entry.action in _UNJOURNALLED or entry.decision_made == "edit":
        data = detail.get("approved_args", detail.get("args"))
    elif "answer" in detail:
        data = {"answer": detail["answer"]}
    return Step(
        key=str(entry.seq),
        at=entry.at,
        icon=icon,
        headline=headline(entry),
        owner=entry.owner,
        tone=tone,
        text=remark(entry),
        data=data,
        damaged=bool(entry.damage),
        rewound=bool(rewound_from and entry.at >= rewound_from)
        and not entry.action.startswith(_UNDOING),
    )


def headline(entry: AuditEntry) -> str:
    detail = entry.facts
    if entry.action not in _ENTRIES:
        return entry.action
    template = _ENTRIES[entry.action][2]
    if detail.get("kind") == ReviewKind.UNKNOWN_OUTCOME and entry.action != "review.withdrawn":
        template = _SETTLING.get(entry.decision, "Asked an operator whether {subject} happened")
    elif entry.action == "review.voted" and entry.decision_made == "edit":
        template = _EDITING_VOTE
    elif entry.action == "run.created" and detail.get("via") == "schedule":
        template = "A schedule of {actor} started the run"
    editor, tries = entry.edited_by, detail.get("try")
    words = template.format(
        actor=entry.actor
        or ("The command line" if entry.owner == "human" else entry.owner.capitalize()),
        person=detail.get("person", "somebody"),
        rule=detail.get("rule", "?"),
        group=detail.get("group", "another group"),
        editor=f", as edited by {editor}" if editor and entry.decision_made != "edit" else "",
        scope=detail.get("scope", "runs"),
        settler=entry.actor or "its reconcile function",
        attempt=detail.get("attempt", "?"),
        worker=detail.get("worker", "a worker"),
        subject=entry.tool or f"a {detail.get('kind', 'question')}",
        verdict=VERDICTS.get(entry.decision_made, "decided"),
        again=f", try {tries}" if isinstance(tries, int) and tries > 1 else "",
    )
    if "stop_confirmed" in detail:
        words += ", and confirmed stopped" if detail["stop_confirmed"] else ", stop not confirmed"
    return words


def remark(entry: AuditEntry) -> str:
    return str(
        next(filter(None, map(entry.facts.get, ("message", "reason", "error", "needs"))), "")
    )
