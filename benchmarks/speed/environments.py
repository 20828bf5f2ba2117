"""Installs Aegra and Interlock apart, on one build of Python, since builds differ in speed."""

import subprocess
import sys
from pathlib import Path

_ROOT = Path(__file__).parents[2]
AEGRA, INTERLOCK = _ROOT / ".venv" / "aegra", _ROOT / ".venv" / "bench"
_PACKAGES = ("aegra-api", "aegra-cli", "opentelemetry-instrumentation>=0.50b0", "langchain")


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def _pip(home: Path, pins: Path, *packages: str) -> None:
    _run(home / "bin" / "python", "-m", "pip", "install", "--quiet", "-c", pins, *packages)


def install() -> None:
    python = AEGRA / "bin" / "python"
    if not python.exists():
        _run(sys.executable, "-m", "interlock.local.conda", "python=3.12", AEGRA)
        _run(python, "-m", "ensurepip")
    # The pins give Aegra's graph the same library versions as ours.
    _pip(AEGRA, Path(__file__).with_name("aegra-constraints.txt"), *_PACKAGES)
    if not INTERLOCK.exists():
        _run(python, "-m", "venv", INTERLOCK)
    _pip(INTERLOCK, _ROOT / "constraints.txt", "py-spy", "--editable", f"{_ROOT}[dev]")


if __name__ == "__main__":
    install()
