"""The audit folder, outside the database: the signing key, and the latest seal of the chain."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from interlock.conf import variables
from interlock.protocol import exports
from interlock.protocol.chain import Broken
from interlock.protocol.errors import SetupError
from interlock.protocol.values import Json

_PEM = serialization.Encoding.PEM


def folder() -> Path:
    path = Path(variables.text("AUDIT_DIR") or variables.make_data_dir() / "audit")
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def key() -> Ed25519PrivateKey:
    path = folder() / "signing-key.pem"
    with _locked():
        if not path.exists():
            unencrypted = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            _replace(path, Ed25519PrivateKey.generate().private_bytes(_PEM, *unencrypted))
    found = serialization.load_pem_private_key(path.read_bytes(), None)
    if not isinstance(found, Ed25519PrivateKey):
        raise SetupError(f"{path} is not an Ed25519 key.")
    return found


def public_pem() -> str:
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return key().public_key().public_bytes(_PEM, form).decode()


def read_public_key(path: Path) -> Ed25519PublicKey:
    try:
        found = serialization.load_pem_public_key(path.read_text("utf-8-sig").encode())
    except (OSError, ValueError):
        found = None
    if not isinstance(found, Ed25519PublicKey):
        raise SetupError(f"{path} holds no Ed25519 public key. `interlock audit key` prints one.")
    return found


def last_seal(trusted: Ed25519PublicKey | None = None) -> Json:
    """None before the first. Raises `Broken` for one that the key has not signed."""
    path = folder() / "seal.json"
    try:
        found = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError:
        found = {}
    if not exports.is_signed(found, trusted or key().public_key()):
        raise Broken(f"The seal in {path} is not signed with the audit key.")
    return found


def write_seal(seq: int, hash: str) -> Json:
    """Returns the seal in force. It never goes back, whichever of several processes comes last."""
    signing_key = key()
    with _locked():
        seal = last_seal(signing_key.public_key())
        if seal is None or seal["seq"] < seq:
            seal = exports.seal(seq, hash, signing_key)
            _replace(folder() / "seal.json", json.dumps(seal).encode())
    return seal


@contextmanager
def _locked() -> Iterator[None]:
    with open(folder() / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".draft")
    draft.touch(mode=0o600)
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
