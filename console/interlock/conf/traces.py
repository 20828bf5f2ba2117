"""Whether the OTEL_* variables ask for traces. Agents' own code may read the same ones."""

import os
from importlib import metadata

from interlock.conf import variables
from interlock.policy.destinations import is_web_address
from interlock.protocol.errors import SetupError

_PACKAGES = ("opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-http")
_PROTOCOL = "http/protobuf"
_FOR_AGENTS = "If that is meant only for your agents, set INTERLOCK_TRACES=false."


def are_required() -> bool:
    return variables.flag("TRACES")


def are_asked_for() -> bool:
    """Raises `SetupError` if they are, and cannot be sent."""
    if variables.text("TRACES") and not are_required():
        return False
    exporters = (_text("OTEL_TRACES_EXPORTER") or "otlp").lower().replace(",", " ").split()
    is_off = _text("OTEL_SDK_DISABLED").lower() == "true" or "otlp" not in exporters
    endpoint = _variable_for("ENDPOINT")
    if is_off or not _text(endpoint):
        if are_required():
            raise SetupError(
                "INTERLOCK_TRACES is true, but the OTEL_ variables ask for no traces. Set "
                "OTEL_EXPORTER_OTLP_ENDPOINT, and do not switch them off with OTEL_SDK_DISABLED "
                "or OTEL_TRACES_EXPORTER."
            )
        return False
    _check(endpoint)
    return True


def _check(endpoint: str) -> None:
    try:
        for package in _PACKAGES:
            metadata.version(package)
    except metadata.PackageNotFoundError:
        raise SetupError(
            f"{endpoint} asks for traces, which need an extra: "
            f'pip install "interlock-console[traces]". {_FOR_AGENTS}'
        ) from None
    protocol = _variable_for("PROTOCOL")
    if _text(protocol).lower() not in ("", _PROTOCOL):
        raise SetupError(
            f"{protocol} is {_text(protocol)!r}, and Interlock sends traces only as {_PROTOCOL}, "
            f"which collectors take on port 4318. {_FOR_AGENTS}"
        )
    if not is_web_address(os.environ[endpoint]):
        raise SetupError(f"{endpoint} is not an http:// or https:// address. {_FOR_AGENTS}")


def _variable_for(setting: str) -> str:
    """The one for traces goes before the one for all signals."""
    own = f"OTEL_EXPORTER_OTLP_TRACES_{setting}"
    return own if _text(own) else f"OTEL_EXPORTER_OTLP_{setting}"


def _text(name: str) -> str:
    return os.environ.get(name, "").strip()
