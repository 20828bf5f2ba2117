import time
from typing import Any

import psycopg
from django.db.backends.postgresql import base

# A connection that was in use this recently is not checked again.
_FRESH_SECONDS = 0.25


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: Any) -> Any:
        connection = super().get_new_connection(conn_params)
        checked_at = vars(connection).get("checked_at", 0)
        if not self.pool or time.monotonic() - checked_at < _FRESH_SECONDS:
            return connection
        try:
            self.pool.check_connection(connection)
        except psycopg.Error:
            # The others died with it. The pool's own check would find them one by one, and
            # sleep longer after each.
            self.pool.drain()
            self.pool.putconn(connection)
            return super().get_new_connection(conn_params)
        connection.checked_at = time.monotonic()
        return connection
