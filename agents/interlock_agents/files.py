import os
from pathlib import Path


def demo_file(*parts: str) -> Path:
    root = Path(os.environ.get("INTERLOCK_DATA_DIR") or ".interlock", "demo").resolve()
    path = root.joinpath(*parts)
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(exist_ok=True)
    return path
