"""A support agent. Refunds and email wait for a reviewer."""

import re

from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    InterruptOnConfig,
    ToolRetryMiddleware,
)
from langchain_core.messages import AIMessage

from interlock_agents import model, shop
from interlock_agents.model import Turn, call, outcome

_HELP = (
    "I can look up an order, track it, refund it, email its customer and show the ledger. "
    f"The orders are {', '.join(shop.ORDERS)}. Try: Refund $20 of order A-1001."
)
_QUESTION = re.compile(r"\s*(has|have|had|was|were|is|are|did|does|what|when|why|how|who|which)\b")
_AMOUNT = re.compile(
    r"(\d[\d,.]*)\s?(%|percent)|\$\s?(\d[\d,.]*)|\b(\d[\d,.]*)\s?(?:dollars|usd|\$)"
    r"|\brefund\s+(\d[\d,.]*)\s+(?:of|on|for|from|to)\b"
)
# Signs of an amount that `_AMOUNT` cannot read. Refunding the whole order would be a bad guess.
_OTHER_AMOUNT = re.compile(
    r"[€£¥%$]|\d|\b(dollars?|bucks|euros?|pounds?|cents?|percent|part\w*|some|third|quarter)\b"
)


def _asks(turn: Turn, words: str) -> bool:
    request = turn.request.lower()
    declined = re.search(rf"\b(don'?t|do not|never|no|without)\s+(\w+\s+){{0,2}}({words})", request)
    return bool(re.search(rf"\b({words})", request)) and not declined


def rules(turn: Turn) -> AIMessage:
    if turn.results and turn.results[-1].status == "error":
        # The rest of a refusal is addressed to a model.
        refusal = outcome(turn.results[-1]).partition("\n\n")[0]
        return AIMessage(f"I stopped there, and will not try again. {refusal}")
    if _asks(turn, "ledger|refunds"):
        return AIMessage(outcome(turn.results[0])) if turn.results else call("read_ledger")

    # "Has it been refunded?" asks for a look at the order, and not for money.
    acts = not _QUESTION.match(turn.request.lower())
    refund = acts and _asks(turn, r"refund\b|money back|reimburse\b|credit\b")
    email = acts and _asks(turn, r"e-?mail\b|write to|notify|apologi[sz]e|tell the customer")
    named = shop.ORDER_ID.findall(turn.request) or shop.ORDER_ID.findall(turn.earlier)[-1:]
    if not turn.results:
        about_order = _asks(turn, "order|where|status|deliver|track|parcel|package")
        if not (refund or email or about_order or shop.ORDER_ID.search(turn.request)):
            return AIMessage(_HELP)
        return call("look_up_order", **({"order_id": f"A-{named[0]}"} if named else {}))

    order_id = f"A-{shop.ORDER_ID.findall(turn.results[0].text)[0]}"
    if _asks(turn, "track|where") and not turn.results_of("track_parcel"):
        return call("track_parcel", order_id=order_id)
    if refund and not turn.results_of("issue_refund"):
        return _refund(turn, order_id)
    if email and not turn.results_of("send_email"):
        return _email(turn, order_id)
    report = [outcome(result) for result in turn.results[1:] or turn.results]
    if len(set(named)) > 1:
        report.append("I take one order at a time, so ask me again for the others.")
    return AIMessage("\n".join(report))


def _amount(request: str, total: float) -> float | None:
    request = re.split(r"\b(?:because|since)\b|\S+@", shop.ORDER_ID.sub("", request))[0]
    named = _AMOUNT.search(request)
    if named is None:
        return None if _OTHER_AMOUNT.search(request) else total / (2 if "half" in request else 1)
    typed = next(filter(None, named.groups())).rstrip(",.")
    if not re.fullmatch(r"(\d+|\d{1,3}(,\d{3})+)(\.\d+)?", typed):
        return None
    return round(float(typed.replace(",", "")) * (total / 100 if named[2] else 1), 2)


def _refund(turn: Turn, order_id: str) -> AIMessage:
    item, total, status = shop.ORDERS[order_id]
    amount = _amount(turn.request.lower(), float(total))
    if not amount:
        return AIMessage("I cannot tell how much to refund. Write it like $12.50, or 10%.")
    because = re.search(r"\b(?:because|since)\s+(.+?)(?:,? and |[.!]|$)", turn.request)
    reason = because[1] if because else f"Customer request ({status})"
    saying = f"I will refund ${amount:.2f} for the {item.lower()}."
    return call("issue_refund", saying, order_id=order_id, amount=amount, reason=reason)


def _email(turn: Turn, order_id: str) -> AIMessage:
    item, _, status = shop.ORDERS[order_id]
    refunds = [re.match(r"Refunded (\S+)", outcome(r)) for r in turn.results_of("issue_refund")]
    news = (
        f"We have refunded {refunds[0][1]}." if any(refunds) and refunds[0] else f"It is {status}."
    )
    address = re.search(r"[\w.+-]+@[\w-]+(\.[\w-]+)+", turn.request)
    return call(
        "send_email",
        "I will write to the customer.",
        to=address[0] if address else f"customer-{order_id[2:]}@example.com",
        subject=f"Your order {order_id}",
        body=f"Hello,\n\nThis is about your order {order_id} ({item}). {news}\n\nCustomer support",
    )


def _gate(description: str) -> InterruptOnConfig:
    return {
        "allowed_decisions": ["approve", "edit", "respond", "reject"],
        "description": description,
    }


_model = model.choose(rules)
graph = create_agent(
    _model,
    shop.TOOLS,
    system_prompt="You are a shop's support agent. Look an order up before you act on it.",
    middleware=[
        HumanInTheLoopMiddleware(
            {
                "issue_refund": _gate("Pays money back to the customer."),
                "send_email": _gate("Sends this email to the customer."),
            }
        ),
        # Left to itself, this would also retry a refund that timed out, and pay it three times.
        ToolRetryMiddleware(max_retries=2, initial_delay=0.3),
    ],
).with_config(
    model.labels(
        _model,
        "Refund order A-1002 because it arrived damaged",
        "Refund $20 of order A-1001 and email the customer",
        "Refund $9 of order A-1001",
        "Refund $1,100 of order A-1004",
        "I want my money back",
        "Track the parcel of A-1003",
        "Refund $50 of order A-1004",
        "Show the ledger",
    )
)
