"""Takes the client's address from X-Forwarded-For, as far as trusted proxies vouch for it."""

from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Any

Application = Callable[[dict[str, Any], Any, Any], Awaitable[None]]
Networks = Sequence[IPv4Network | IPv6Network]


def behind(proxies: Networks, application: Application) -> Application:
    async def forwarded(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if peer := scope.get("client"):
            said = b",".join(text for name, text in scope["headers"] if name == b"x-forwarded-for")
            scope = scope | {"client": [client_of(peer[0], said.decode("latin-1"), proxies), 0]}
        await application(scope, receive, send)

    return forwarded if proxies else application


def client_of(peer: str, forwarded_for: str, proxies: Networks) -> str:
    """From the right: each proxy appends its own peer, and the client may write all the rest."""
    client, hops = _address(peer), forwarded_for.split(",")
    while client and hops and any(client in network for network in proxies):
        if (before := _address(hops.pop())) is None:
            break
        client = before
    return str(client or peer)


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        found = ip_address(text.strip().partition("%")[0])
    except ValueError:
        return None
    return getattr(found, "ipv4_mapped", None) or found
