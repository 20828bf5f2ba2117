"""Text files as editors save them."""

import io
import json
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from interlock.protocol.errors import SetupError


def beside(config_path: Path, written: str) -> Path:
    """A path that `langgraph.json` names, in either kind of slash."""
    return (config_path.parent / written.replace("\\", "/")).resolve()


def text(path: Path) -> str | None:
    """With Unix line ends, and without a byte order mark. None if there is no such file."""
    try:
        data = path.read_bytes()
        # JSON's rule tells UTF-8 from the UTF-16 that PowerShell's > writes, and guesses nothing.
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from None


def required_text(path: Path) -> str:
    found = text(path)
    if found is None:
        raise SetupError(f"There is no file {path}.")
    return found


def variables(content: str, source: Path) -> dict[str, str | None]:
    """python-dotenv would skip a line that it cannot read. The message leaves the secret out."""
    # Files that were joined keep each one's byte order mark.
    content = content.replace("\n\ufeff", "\n")
    for binding in parse_stream(io.StringIO(content)):
        # A bare NAME is allowed, and leaves the variable as it is.
        is_stray = binding.key and binding.value is None and not binding.key.isidentifier()
        if binding.error or is_stray:
            written = binding.original.string
            blank_lines = written.count("\n", 0, len(written) - len(written.lstrip()))
            raise SetupError(
                f"{source}, line {binding.original.line + blank_lines}: write it as NAME=value, "
                "and close any quotes."
            )
    return dotenv_values(stream=io.StringIO(content))
