"""The support agent's tools: five orders, a flaky carrier, a payment gateway and an outbox."""

import re
import uuid
from collections import Counter
from decimal import Decimal
from email.message import EmailMessage
from typing import Annotated

from langchain_core.tools import ToolException, tool
from langgraph.types import interrupt
from pydantic import Field

from interlock import DidNotHappen, EffectCall, Happened, effect, idempotency_key
from interlock_agents import gateway
from interlock_agents.files import demo_file

ORDERS = {
    "A-1001": ("Noise-cancelling headphones", "129.00", "delivered"),
    "A-1002": ("Espresso machine", "449.00", "delivered, reported damaged"),
    "A-1003": ("USB-C cable", "9.50", "in transit"),
    "A-1004": ("Standing desk", "1250.00", "delivered"),
    "A-1005": ("Desk lamp", "64.00", "lost in transit"),
}
ORDER_ID = re.compile(r"\b(?:A-?|order\s+#?|#)(\d{4})\b", re.IGNORECASE)
_carrier_tries: Counter[str | None] = Counter()


def _known(order_id: str) -> str:
    found = re.search(r"\d{4,}", order_id)
    if not found or f"A-{found[0]}" not in ORDERS:
        raise ToolException(f"There is no order {order_id}. The orders are {', '.join(ORDERS)}.")
    return f"A-{found[0]}"


@tool
@effect(kind="read_only")
def look_up_order(order_id: str | None = None) -> str:
    """Look up an order. Without an id, this asks the user for one."""
    if not order_id:
        order_id = str(interrupt(f"Which order is this about? The orders are {', '.join(ORDERS)}."))
    order_id = _known(order_id)
    item, total, status = ORDERS[order_id]
    refunded, customer = gateway.refunded(order_id), f"customer-{order_id[2:]}@example.com"
    return f"Order {order_id}: {item}, ${total}, {status}. Refunded: ${refunded:.2f}. {customer}"


@tool
@effect(kind="read_only")
def track_parcel(order_id: str) -> str:
    """Ask the carrier where an order's parcel is."""
    order_id = _known(order_id)
    _carrier_tries[idempotency_key()] += 1
    if _carrier_tries[idempotency_key()] % 3:
        raise RuntimeError("The carrier answered 503: try again.")
    return f"The carrier says that the parcel of {order_id} is {ORDERS[order_id][2]}."


def _receipt(order_id: str, amount: float) -> str:
    return f"Refunded ${amount:.2f} for order {order_id}. It is in {demo_file(gateway.LEDGER)}"


def _find_refund(call: EffectCall) -> Happened | DidNotHappen:
    order_id = _known(call.args["order_id"])
    if gateway.has_booked(order_id, call.idempotency_key):
        return Happened(_receipt(order_id, call.args["amount"]))
    return DidNotHappen()


def _reverse_refund(call: EffectCall) -> str:
    order_id, amount = _known(call.args["order_id"]), call.args["amount"]
    gateway.book(order_id, -amount, f"Reversal of {call.idempotency_key}", idempotency_key())
    return f"Took back ${amount:.2f} for order {order_id}."


def _preview_refund(call: EffectCall) -> dict[str, dict[str, str]]:
    order_id = _known(call.args["order_id"])
    paid, refunded = Decimal(ORDERS[order_id][1]), gateway.refunded(order_id)

    def balance(total: Decimal) -> dict[str, str]:
        left = max(paid - total, Decimal(0))
        figures = {"Refunded": f"${total:,.2f}", "Left to refund": f"${left:,.2f}"}
        if total > paid:
            figures["More than was paid"] = f"${total - paid:,.2f}"
        return figures

    amount = Decimal(str(call.args["amount"]))
    return {"before": balance(refunded), "after": balance(refunded + amount)}


@tool
@effect(
    kind="irreversible",
    reconcile=_find_refund,
    compensate=_reverse_refund,
    preview=_preview_refund,
)
def issue_refund(
    order_id: str,
    amount: Annotated[float, Field(gt=0, le=100_000, description="In US dollars.")],
    reason: str,
) -> str:
    """Refund money to the customer of an order."""
    order_id = _known(order_id)
    gateway.refund(order_id, amount, reason, idempotency_key())
    return _receipt(order_id, amount)


@tool
@effect(kind="read_only")
def read_ledger() -> str:
    """List the latest refunds."""
    entries = gateway.entries()[-20:]
    lines = [f"{e['at']}  {e['order_id']}  ${e['amount']}  {e['reason']}" for e in entries]
    return "\n".join(lines) or "The ledger is empty."


@tool
@effect(kind="irreversible")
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


TOOLS = [look_up_order, track_parcel, issue_refund, read_ledger, send_email]
for _tool in TOOLS:
    _tool.handle_tool_error = True
