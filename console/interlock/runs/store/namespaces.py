"""What a namespace may be called, and who may use which."""

from interlock.accounts import access
from interlock.models import Person
from interlock.protocol import values
from interlock.protocol.errors import Invalid

# Postgres indexes the two together, in an entry of at most 2,704 bytes.
_LONGEST = 2000


def own(person: Person) -> list[str]:
    """A label cannot hold a full stop, and no name holds a colon."""
    return ["users", person.username.replace(".", ":")]


def require_read(person: Person, namespace: list[str]) -> None:
    if not access.may_read_store(person):
        _require_own(person, namespace, "reading it needs the reviewer, operator or auditor role")


def require_write(person: Person, namespace: list[str]) -> None:
    if not access.may_write_store(person):
        _require_own(person, namespace, "changing it needs the operator role")


def _require_own(person: Person, namespace: list[str], needs: str) -> None:
    if not access.may_start(person):
        access.require(False, "changing the store needs the requester or operator role")
    mine = own(person)
    access.require(namespace[: len(mine)] == mine, f"this is not under {mine}, so {needs}")


def readable_part(person: Person, prefix: list[str]) -> list[str]:
    """The prefix, narrowed to the person's own namespaces if they may read no others."""
    if not access.may_read_store(person) and prefix == own(person)[: len(prefix)]:
        prefix = own(person)
    require_read(person, prefix)
    return prefix


def check_labels(field: str, labels: list[str]) -> None:
    if any(not label or "." in label or values.storable(label) != label for label in labels):
        raise Invalid.at({field: "A label cannot be empty, or hold a full stop or NUL."})


def check_place(namespace: list[str], key: str) -> None:
    check_labels("namespace", namespace)
    if not namespace or namespace[0] == "langgraph":
        raise Invalid.at({"namespace": 'Give at least one label, and not "langgraph" first.'})
    if not key or values.storable(key) != key:
        raise Invalid.at({"key": "This cannot be empty, or hold NUL."})
    if len((".".join(namespace) + key).encode()) > _LONGEST:
        raise Invalid.at({"key": f"With its namespace, this may have {_LONGEST:,} bytes."})
