from django.db import models

from interlock.models.fields import ExactJson, Record


class GatewayRequest(Record):
    """An MCP client's request, on its way between a web process and a worker.

    It lasts about as long as the request, and what counts is on record elsewhere. So the table is
    unlogged: arguments, which are not masked here, reach no write-ahead log and no replica.
    """

    # A digest of the token, the server, the client's session and the request's id there.
    key = models.TextField(db_index=True)
    token_id = models.UUIDField()
    server = models.TextField()
    # Set while it waits for a worker: a `Wanted`, as JSON.
    wanted = models.TextField(null=True)
    reply = ExactJson(default=None)

    # Its web process renews this while it waits for the reply. Later, no call may start for it.
    wanted_until = models.DateTimeField(null=True)
    # Its worker renews this until it has replied.
    held_until = models.DateTimeField(null=True)
    expires_at = models.DateTimeField()
    is_cancelled = models.BooleanField(default=False)

    # No foreign keys, whose checks would wait for a run that is locked.
    run_id = models.UUIDField(null=True)
    call_id = models.UUIDField(null=True)
    # Set while its worker has the call in flight: which try that is.
    tries = models.PositiveIntegerField(null=True)
