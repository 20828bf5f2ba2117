"""Celery's way to Redis. Its own reads few of an address's options, and checks no certificate."""

from typing import Any

from kombu.transport import redis

from interlock.conf import redis_address


class Channel(redis.Channel):
    def __init__(self, *args: Any, **options: Any) -> None:
        self._address = redis_address.options()
        # The base class adapts this one to its event loop.
        self.connection_class = self._address.pop("connection_class", self.connection_class)
        super().__init__(*args, **options)  # type: ignore[no-untyped-call]

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        params: dict[str, Any] = super()._connparams(asynchronous)  # type: ignore[no-untyped-call]
        if "path" in self._address:
            for name in ("host", "port", "socket_keepalive", "socket_keepalive_options"):
                del params[name]
        return params | self._address


class Transport(redis.Transport):
    Channel = Channel
