"""Health checks for a container. They run often, so they load no Django."""

import http.client
import socket
from argparse import Namespace
from contextlib import closing

import psycopg

from interlock.conf import variables
from interlock.database.connections import Brief
from interlock.protocol.errors import SetupError

# A worker beats every second, and its runs go elsewhere after this long without.
_SILENT_SECONDS = 15


def web(options: Namespace) -> None:
    connection = http.client.HTTPConnection(options.host, options.port, variables.CONNECT_SECONDS)
    try:
        with closing(connection):
            connection.request("GET", "/healthz", headers={"Host": "localhost"})
            status = connection.getresponse().status
    except (OSError, http.client.HTTPException) as error:
        raise SetupError(f"No web server answers on port {options.port}: {error}.") from None
    if status != 200:
        raise SetupError(f"The web server on port {options.port} answers {status}.")


def worker(options: Namespace) -> None:
    host = socket.gethostname()
    # Refuses a malformed URL, whose password the driver's own message would repeat.
    variables.database_options()
    try:
        with Brief.connect(variables.database_url()) as db:
            ready = db.execute(
                "SELECT FROM interlock_worker WHERE ready AND starts_with(name, %s) "
                "AND heartbeat_at > now() - make_interval(secs => %s)",
                [f"{host}:", _SILENT_SECONDS],
            ).rowcount
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0]
        raise SetupError(f"Cannot ask the database: {cause}.") from None
    if not ready:
        raise SetupError(f"No worker on {host} is ready.")
