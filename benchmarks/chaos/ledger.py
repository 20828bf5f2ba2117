"""The payment itself, for every way in. The ledger takes any line."""

import os
import random
import time
from pathlib import Path


def book(order: str, amount: int) -> None:
    """On its first try, one in ten times out: before or after the payment."""
    folder = Path(os.environ["CHAOS_FOLDER"])
    luck = random.Random(f"{os.environ['CHAOS_SEED']} {order}")
    tried = folder / "tried" / order
    fate = 1 if tried.exists() else luck.random()
    with tried.open("a") as tries:
        tries.write(".")
    time.sleep(luck.uniform(0, 0.4))
    if fate < 0.05:
        raise TimeoutError("The request was lost.")
    with (folder / "ledger").open("a") as ledger:
        ledger.write(f"{order} {amount}\n")
    time.sleep(luck.uniform(0, 0.4))
    if fate < 0.1:
        raise TimeoutError("The answer was lost.")
