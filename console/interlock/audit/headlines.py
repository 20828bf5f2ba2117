"""How each kind of audit entry is worded. Pages show these words, and search finds them."""

# By action: icon, tone and headline.
ENTRIES = {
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
    "review.shown": ("info", "", "{actor} was shown the card for {subject}"),
    "review.masked": ("info", "", "A value was masked in the stored card for {subject}"),
    "review.decided": ("user-check", "accent", "{actor} {verdict} {subject}{editor}"),
    "review.voted": ("user-check", "accent", "{actor} voted for {subject}"),
    "review.commented": ("message-square", "", "{actor} commented on {subject}"),
    "review.handed_over": ("users", "", "{actor} handed the review of {subject} to {person}"),
    "review.taken": ("user", "", "{actor} took the review of {subject}"),
    "review.given_back": ("users", "", "{actor} gave the review of {subject} back to everybody"),
    "review.escalated": ("users", "wait", "The review of {subject} went to {group} too"),
    "review.expired": ("clock", "bad", "The review of {subject} expired"),
    "policy.allowed": ("shield-check", "good", 'The rule "{rule}" allowed {subject}{editor}'),
    "policy.held": (
        "shield-check",
        "wait",
        'The rule "{rule}" wants a review of {subject}{editor}',
    ),
    "policy.denied": ("shield-check", "bad", 'The rule "{rule}" denied {subject}{editor}'),
    "policy.loaded": ("shield-check", "", "Another version of the policy came into force"),
    "grant.created": ("user-check", "accent", "{actor} allowed later calls of {subject} too"),
    "grant.used": ("user-check", "good", "Approved {subject} under a grant that {actor} gave"),
    "grant.revoked": ("x", "", "{actor} revoked a grant for {subject}"),
    "review.withdrawn": ("x", "", "Withdrew the review of {subject}"),
    "call.asked": ("send", "", "{actor} asked to run {subject}{server}"),
    "call.lapsed": ("clock", "wait", "The approval of {subject} lapsed"),
    "call.withdrawn": ("x", "", "The call of {subject} was withdrawn"),
    "call.report_ignored": ("triangle-alert", "wait", "Ignored a report of {actor} on {subject}"),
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
    "thread.erased": ("x", "", "{actor} erased the thread's content"),
    "thread.held": ("shield-check", "", "{actor} put a thread under a legal hold"),
    "thread.released": ("shield-check", "", "{actor} released a thread's legal hold"),
    "thread.blocked": ("ban", "bad", "Blocked the thread, so its further calls are refused"),
    "thread.unblocked": ("play", "", "{actor} released the blocked thread"),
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
    "oversight.exported": ("scroll-text", "", "{actor} exported the oversight report"),
    "notification.retried": ("bell", "", "{actor} retried notifications"),
    "notification.dismissed": ("bell", "", "{actor} dismissed failed notifications"),
    "person.added": ("user", "", "{actor} added {person}"),
    "person.changed": ("user", "", "{actor} {change}"),
    "person.signed_in": ("user", "", "{actor} signed in"),
    "person.signed_out": ("user", "", "{actor} signed out"),
    "person.sign_in_failed": ("user", "bad", "A sign-in as {person} failed"),
    "person.sign_in_refused": ("user", "bad", "A sign-in as {person} was refused"),
    "person.provisioned": ("user", "", "Single sign-on added {person}"),
    "person.synced": ("user", "", "Single sign-on {change}"),
    "person.totp_enabled": ("shield-check", "", "{actor} turned on an authenticator app"),
    "person.totp_disabled": ("user", "", "{actor} turned off their authenticator app"),
    "person.totp_reset": ("user", "", "{actor} reset the two-step sign-in of {person}"),
    "person.totp_failed": ("user", "bad", "A code or passkey for {person} was refused"),
    "person.passkey_added": ("shield-check", "", "{actor} added a passkey"),
    "person.passkey_removed": ("user", "", "{actor} removed a passkey"),
    "person.recovery_codes_created": ("shield-check", "", "{actor} got new recovery codes"),
    "person.recovery_codes_removed": ("user", "", "The recovery codes of {person} were removed"),
    "person.recovery_code_used": ("user", "", "{actor} used a recovery code"),
    "service.added": ("server", "", "{actor} added the service {person}"),
    "service.activated": ("server", "", "{actor} activated the service {person}"),
    "service.deactivated": ("ban", "", "{actor} deactivated the service {person}"),
    "service.moved": ("server", "", "{actor} put the service {person} under another policy"),
    "token.created": ("user", "", "{actor} created a token for {person}"),
    "token.revoked": ("user", "", "{actor} revoked a token of {person}"),
}
# In their place, for a run of an agent that runs elsewhere.
OUTSIDE = {
    "run.created": ("play", "", "{actor}, which runs elsewhere, began a run"),
    "run.running": ("loader", "", "Open for calls"),
    "run.cancelling": ("ban", "", "Refusing its further calls"),
    "run.cancelled": ("ban", "bad", "Cancelled"),
    "run.succeeded": ("clock", "", "Closed"),
}
SETTLING = {
    "happened": "{actor} settled {subject}: it happened",
    "did_not_happen": "{actor} settled {subject}: it did not happen",
    "give_up": "{actor} gave up on the outcome of {subject}",
}
EDITING_VOTE = "{actor} edited {subject}, and voted for it"
ASKING_OPERATOR = "Asked an operator whether {subject} happened"
HELD_BY_DEFAULT = "No rule matches {subject}, so it is reviewed by default"
SCHEDULED_START = "A schedule of {actor} started the run"
# By the value of `stop_confirmed`.
STOPPED = {True: ", and confirmed stopped", False: ", stop not confirmed"}
STOPPED_OUTSIDE = {
    True: ", and its calls in flight have ended",
    False: ", and a call in flight could not be stopped",
    None: ", with no call in flight",
}
# The actor of a person's act that names nobody.
COMMAND_LINE = "The command line"
ACTIONS = sorted(ENTRIES)


def of(action: str, *, is_outside: bool) -> tuple[str, str, str]:
    if is_outside and action in OUTSIDE:
        return OUTSIDE[action]
    return ENTRIES.get(action, ("info", "", ""))
