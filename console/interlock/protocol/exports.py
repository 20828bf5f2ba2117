"""The audit trail's signed forms: a seal of the chain's head, and an export as JSON Lines."""

import base64
import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from interlock.protocol import chain, values
from interlock.protocol.chain import Broken
from interlock.protocol.errors import Invalid
from interlock.protocol.values import Json

FORMAT = 1
# The same, but it may hold erased entries, which a reader of format 1 would take for tampering.
FORMAT_WITH_ERASURES = 2


def signed(record: Json, key: Ed25519PrivateKey) -> Json:
    signature = key.sign(values.canonical(record).encode())
    return {**record, "signature": base64.b64encode(signature).decode()}


def is_signed(record: Json, key: Ed25519PublicKey) -> bool:
    try:
        rest = {name: value for name, value in record.items() if name != "signature"}
        key.verify(base64.b64decode(record["signature"]), values.canonical(rest).encode())
    except (InvalidSignature, AttributeError, KeyError, TypeError, ValueError):
        return False
    return True


def seal(seq: int, hash: str, key: Ed25519PrivateKey) -> Json:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return signed({"type": "seal", "seq": seq, "hash": hash, "at": now}, key)


def public_text(key: Ed25519PublicKey) -> str:
    return base64.b64encode(key.public_bytes_raw()).decode()


def entry_record(link: chain.Link, correction: Json = None) -> dict[str, Json]:
    header = values.plain(vars(link.header))
    record = {
        "type": "entry",
        **header,
        "detail": link.detail,
        "salt": link.salt,
        "hash": link.hash,
    }
    if link.erased_by is not None:
        record["erased_by"] = link.erased_by
    if correction:
        record["correction"] = correction
    return record


def lines(
    links: Iterable[tuple[chain.Link, Json]],
    *,
    filters: Json,
    last_seal: Json,
    key: Ed25519PrivateKey,
    has_erasures: bool = False,
) -> Iterator[str]:
    """An opening record, the entries, and a closing record that signs all before it.

    Each link comes with a correction, or None. The signature covers it, and the chain does not.
    """
    digest, count = hashlib.sha256(), 0

    def line(record: Json) -> str:
        digest.update(values.canonical(record).encode() + b"\n")
        return json.dumps(record) + "\n"

    yield line(
        {
            "type": "opening",
            "format": FORMAT_WITH_ERASURES if has_erasures else FORMAT,
            "partial": bool(filters),
            "filters": filters,
            "public_key": public_text(key.public_key()),
            "seal": last_seal,
        }
    )
    for link, correction in links:
        count += 1
        yield line(entry_record(link, correction))
    yield line(signed({"type": "closing", "entries": count, "sha256": digest.hexdigest()}, key))


@dataclass(frozen=True)
class Checked:
    entries: int
    erased: int
    partial: bool
    filters: Json
    public_key: str


def check(text: Iterable[bytes], trusted: Ed25519PublicKey | None) -> Checked:
    """Raises `Broken`. Without a `trusted` key, the one in the export has to do."""
    digest, number = hashlib.sha256(), 0
    opening: Json = None
    closed = False
    try:
        for number, line in enumerate(text, start=1):
            if not line.strip():
                continue
            if line.startswith(b"\xff\xfe"):
                raise Broken("It was saved as UTF-16, as PowerShell does. Save it as UTF-8.")
            record = json.loads(line, object_pairs_hook=values.without_repeats)
            if closed:
                raise Broken(f"Line {number} comes after the closing record.")
            if opening is None:
                opening = record
                key = _key_of(opening, trusted)
                walk = chain.Walk(gaps=opening["partial"], seal=_sealed(opening, key))
            elif closed := record["type"] == "closing":
                walk.finish()
                if not is_signed(record, key) or record["sha256"] != digest.hexdigest():
                    raise Broken("The closing record's signature does not cover these lines.")
            else:
                walk.step(link_of(record))
            digest.update(values.canonical(record).encode() + b"\n")
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError, Invalid):
        raise Broken(f"Line {number} is not a record of an audit export.") from None
    if not closed:
        raise Broken("The export is cut short: it has no closing record.")
    return Checked(
        walk.count, walk.erased, opening["partial"], opening["filters"], opening["public_key"]
    )


def _key_of(opening: Json, trusted: Ed25519PublicKey | None) -> Ed25519PublicKey:
    if opening["type"] != "opening":
        raise Broken("The export has no opening record.")
    if opening["format"] not in (FORMAT, FORMAT_WITH_ERASURES):
        raise Broken(f"This export has format {opening['format']!r}. Use a newer Interlock.")
    if trusted and public_text(trusted) != opening["public_key"]:
        raise Broken("The export was signed with another key than the one that you gave.")
    return Ed25519PublicKey.from_public_bytes(base64.b64decode(opening["public_key"]))


def _sealed(opening: Json, key: Ed25519PublicKey) -> tuple[int, str] | None:
    found = opening["seal"]
    if found and not is_signed(found, key):
        raise Broken("The seal in the opening record is not signed with the export's key.")
    return (found["seq"], found["hash"]) if found else None


def link_of(record: Json) -> chain.Link:
    fields = {field.name: record[field.name] for field in dataclasses.fields(chain.Header)}
    fields["at"] = datetime.fromisoformat(record["at"])
    header, erased_by = chain.Header(**fields), record.get("erased_by")
    return chain.Link(header, record["detail"], record["salt"], record["hash"], erased_by)
