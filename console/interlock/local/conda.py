"""Installs conda-forge packages: `python -m interlock.local.conda SPEC... FOLDER`."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def fetch(specs: list[str], prefix: str) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=True)


if __name__ == "__main__":
    try:
        asyncio.run(fetch(sys.argv[1:-1], sys.argv[-1]))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    # The solver's threads can crash an interpreter that is shutting down around them.
    os._exit(0)
