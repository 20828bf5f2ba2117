"""The README's commands for agents that run elsewhere, on a console with the bundled agents."""

import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.outside_callers import Desk

README = Path(__file__).parents[2] / "README.md"


def test_the_commands_in_the_readme_work_as_pasted(consoles, later):
    section = README.read_text().partition("## Agents that run elsewhere")[2]
    commands = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    [again] = re.findall(".*billing.*", commands)
    with consoles.own("examples", config=None) as console:
        assert not re.search("clerk|warehouse", console.log)
        for process in console.everything():
            # Those of Postgres come and go.
            with suppress(psutil.NoSuchProcess):
                assert "warehouse" not in " ".join(process.cmdline())
        (console.folder / ".venv").symlink_to(sys.prefix)
        shell = later(
            subprocess.run,
            ["bash", "-ec", commands + again],
            cwd=console.folder,
            env=console.env,
            capture_output=True,
            text=True,
            timeout=180,
        )
        Desk(console, "Invoice INV-7").decide("edit", args={"invoice": "INV-7", "amount": 7})
        Desk(console, "Restock kettle").decide("approve")
        done = shell.result()
    assert done.returncode == 0, done.stderr
    *_, paid, shipped, paid_again = done.stdout.splitlines()
    assert paid == paid_again == "Paid $7 for INV-7."
    assert shipped.startswith("Shipped 3 x kettle")
    [payment] = (console.folder / "data/demo/payments.txt").read_text().splitlines()
    assert payment.startswith("INV-7 7 ")
