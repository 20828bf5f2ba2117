"""Pays an invoice from its own process, once Interlock allows it.

python -m interlock_agents.elsewhere.billing INV-7 70
"""

import argparse
import logging
import sys

from interlock import idempotency_key
from interlock.client import Client, ClientError, scope
from interlock_agents.files import demo_file


def pay_invoice(invoice: str, amount: int) -> str:
    """Pay a supplier's invoice, in whole dollars."""
    with demo_file("payments.txt").open("a") as payments:
        payments.write(f"{invoice} {amount} {idempotency_key()}\n")
    return f"Paid ${amount} for {invoice}."


def main() -> None:
    parser = argparse.ArgumentParser(description=pay_invoice.__doc__)
    parser.add_argument("invoice")
    parser.add_argument("amount", type=int)
    given = parser.parse_args()
    # The client logs that it is waiting for a reviewer.
    logging.basicConfig(format="%(message)s")
    logging.getLogger("interlock.client").setLevel(logging.INFO)
    try:
        pay = Client().guard(pay_invoice)
        # With a fixed call id, the same command a second time gets the first one's result.
        with scope(thread=f"Invoice {given.invoice}", call_id="payment"):
            print(pay(given.invoice, given.amount))
    except (ClientError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
