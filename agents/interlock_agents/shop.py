"""The support agent's tools: five orders, a ledger and an outbox."""

import json
import re
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from email.message import EmailMessage
from typing import Annotated

from langchain_core.tools import ToolException, tool
from langgraph.types import interrupt
from pydantic import Field

from interlock_agents.files import demo_file

ORDERS = {
    "A-1001": ("Noise-cancelling headphones", "129.00", "delivered"),
    "A-1002": ("Espresso machine", "449.00", "delivered, reported damaged"),
    "A-1003": ("USB-C cable", "9.50", "in transit"),
    "A-1004": ("Standing desk", "1250.00", "delivered"),
    "A-1005": ("Desk lamp", "64.00", "lost in transit"),
}
ORDER_ID = re.compile(r"\b(?:A-?|order\s+#?|#)(\d{4})\b", re.IGNORECASE)
_LEDGER = "ledger.jsonl"


def _known(order_id: str) -> str:
    found = re.search(r"\d{4,}", order_id)
    if not found or f"A-{found[0]}" not in ORDERS:
        raise ToolException(f"There is no order {order_id}. The orders are {', '.join(ORDERS)}.")
    return f"A-{found[0]}"


def _refunds() -> list[dict[str, str]]:
    ledger = demo_file(_LEDGER)
    return [json.loads(line) for line in ledger.read_text().splitlines()] if ledger.exists() else []


@tool
def look_up_order(order_id: str | None = None) -> str:
    """Look up an order. Without an id, this asks the user for one."""
    if not order_id:
        order_id = str(interrupt(f"Which order is this about? The orders are {', '.join(ORDERS)}."))
    order_id = _known(order_id)
    item, total, status = ORDERS[order_id]
    refunded = sum(Decimal(r["amount"]) for r in _refunds() if r["order_id"] == order_id)
    customer = f"customer-{order_id[2:]}@example.com"
    return f"Order {order_id}: {item}, ${total}, {status}. Refunded: ${refunded:.2f}. {customer}"


@tool
def issue_refund(
    order_id: str,
    amount: Annotated[float, Field(gt=0, le=100_000, description="In US dollars.")],
    reason: str,
) -> str:
    """Refund money to the customer of an order."""
    order_id = _known(order_id)
    entry = {
        "at": datetime.now(UTC).isoformat(timespec="seconds"),
        "order_id": order_id,
        "amount": f"{amount:.2f}",
        "reason": reason,
    }
    with demo_file(_LEDGER).open("a") as ledger:
        ledger.write(json.dumps(entry) + "\n")
    return f"Refunded ${amount:.2f} for order {order_id}. It is in {demo_file(_LEDGER)}"


@tool
def read_ledger() -> str:
    """List the latest refunds."""
    lines = [f"{r['at']}  {r['order_id']}  ${r['amount']}  {r['reason']}" for r in _refunds()]
    return "\n".join(lines[-20:]) or "The ledger is empty."


@tool
def send_email(to: str, subject: str, body: str) -> str:
    """Send an email to a customer."""
    message = EmailMessage()
    try:
        message["From"], message["To"], message["Subject"] = "support@example.com", to, subject
    except ValueError as error:
        raise ToolException(f"The email was not sent: {error}.") from None
    message.set_content(body)
    path = demo_file("outbox", f"{uuid.uuid4().hex[:8]}.eml")
    path.write_bytes(bytes(message))
    return f"Sent to {to}. It is in {path}"


TOOLS = [look_up_order, issue_refund, read_ledger, send_email]
for _tool in TOOLS:
    _tool.handle_tool_error = True
