"""A payment gateway with a ledger and bad habits. It never notices a repeated payment."""

import json
from datetime import UTC, datetime
from decimal import Decimal

from interlock_agents.files import demo_file

LEDGER = "ledger.jsonl"
# It commits the refunds of these orders, and then loses its answer.
_TIMES_OUT = ("A-1004", "A-1005")
# For this order it cannot be asked afterwards either, so a person has to look.
_CANNOT_SEARCH = ("A-1004",)


def entries() -> list[dict[str, str]]:
    ledger = demo_file(LEDGER)
    return [json.loads(line) for line in ledger.read_text().splitlines()] if ledger.exists() else []


def refunded(order_id: str) -> Decimal:
    return sum((Decimal(e["amount"]) for e in entries() if e["order_id"] == order_id), Decimal())


def book(order_id: str, amount: float, reason: str, key: str | None) -> None:
    entry = {
        "at": datetime.now(UTC).isoformat(timespec="seconds"),
        "order_id": order_id,
        "amount": f"{amount:.2f}",
        "reason": reason,
        "key": key or "",
    }
    with demo_file(LEDGER).open("a") as ledger:
        ledger.write(json.dumps(entry) + "\n")


def refund(order_id: str, amount: float, reason: str, key: str | None) -> None:
    book(order_id, amount, reason, key)
    if order_id in _TIMES_OUT:
        raise TimeoutError("The payment gateway did not answer in time.")


def has_booked(order_id: str, key: str) -> bool:
    if order_id in _CANNOT_SEARCH:
        raise ConnectionError(
            f"The gateway's search is down. Look for the key in {demo_file(LEDGER)}"
        )
    return any(entry.get("key") == key for entry in entries())
