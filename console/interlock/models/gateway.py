from django.db import models

from interlock.models.fields import Record


class GatewayRequest(Record):
    """An MCP client's request, on its way between a web process and a worker.

    It lasts about as long as the request, and what counts is on record elsewhere. So the table is
    unlogged: arguments, which are not masked here, reach no write-ahead log and no replica.
    """

    # A digest of the token, the server, the client's session and the request's id there.
    key = models.TextField(db_index=True)
    # Only this project's workers have the server's files and secrets.
    project_id = models.IntegerField(null=True)
    # Set while it waits for a worker: a `Wanted`, as JSON.
    wanted = models.TextField(null=True)  # noqa: DJ001
    # A `Reply`, as JSON.
    reply = models.TextField(null=True)  # noqa: DJ001

    # Its web process renews this while it waits for the reply. Later, no call may start for it.
    wanted_until = models.DateTimeField(null=True)
    # Its worker renews this until it has replied.
    held_until = models.DateTimeField(null=True)
    expires_at = models.DateTimeField()
    is_cancelled = models.BooleanField(default=False)

    # The call that it has become, or has joined.
    run_id = models.UUIDField(null=True)
    call_id = models.UUIDField(null=True)
    # Set while its worker has the call in flight: which try that is.
    tries = models.PositiveIntegerField(null=True)
