"""Lists, shows and decides reviews."""

import json
from argparse import Namespace
from collections.abc import Iterator

from interlock.cli.client import Client, json_in
from interlock.cli.output import line, table
from interlock.protocol.errors import Forbidden
from interlock.protocol.values import Json


def index(options: Namespace) -> None:
    filters = {name: getattr(options, name) for name in ("run", "agent", "tool")}
    status = None if options.status == "all" else options.status
    reviews = list(Client(options).every("reviews", status=status, **filters))
    rows = [
        [
            review["id"],
            review["status"],
            review["version"],
            review["tool"] or review["kind"],
            "/".join(review["allowed"]),
            review.get("edited_by") or "-",
            _asks(review),
        ]
        for review in reviews
    ]
    headings = ["REVIEW", "STATUS", "VERSION", "ABOUT", "ALLOWS", "EDITOR", "ASKS"]
    print(json.dumps(reviews) if options.json else "\n".join(table(headings, rows)))


def show(options: Namespace) -> None:
    client = Client(options)
    review = client.get(f"reviews/{options.id}")
    try:
        review |= client.get(f"reviews/{options.id}/preview")
    except Forbidden:
        # As on its card, a requester sees the review without its preview.
        review["preview"] = None
    if options.json:
        print(json.dumps(review))
        return
    for name, value in _facts(review):
        if value not in (None, ""):
            print(f"{name:<16}{line(value)}")


def _asks(review: Json) -> Json:
    return (review.get("approved_args") or review["args"]) if review["tool"] else review["value"]


def _facts(review: Json) -> Iterator[tuple[str, Json]]:
    yield "About", review["tool"] or review["kind"]
    yield "Status", review["status"]
    yield "Version", review["version"]
    yield "Allows", "/".join(review["allowed"])
    if not review.get("elsewhere"):
        yield "Description", review["description"]
    yield "Asks", _asks(review)
    if review.get("elsewhere"):
        yield from _from_elsewhere(review, review["elsewhere"])
    if preview := review["preview"]:
        yield "Preview", preview["value"]
        yield "Preview failed", preview["problem"]
        if review["edited_by"]:
            yield "Warning", "The arguments have been edited, and the preview does not show that."
    yield "Past a limit", review["over_limit"]
    for rule in review["rules"]:
        yield "Rule", f"{rule['name']}: {len(rule['votes'])} of {rule['approvals']}"
    for vote in review["votes"]:
        did = "edited and approved" if vote["edited"] else "approved"
        reason = f": {vote['message']}" if vote["message"] else ""
        name = "Vote" if vote["version"] == review["version"] else "Outdated vote"
        yield name, f"{vote['voter']} {did}{reason}"
    yield "Handed to", review["handed_to"]
    yield "Decision", review["decision"]
    yield "Decided by", review["decided_by"]
    yield "Message", review["message"]


def _from_elsewhere(review: Json, where: Json) -> Iterator[tuple[str, Json]]:
    server = where["server"]
    yield "Runs elsewhere", f"through the MCP server {server}" if server else "through the call API"
    if review["effect_id"]:
        yield "Description", review["description"]
    else:
        yield "Server says" if server else "Caller says", review["description"]
    yield "Caller's thread", where["thread"]
    yield "Caller's claim", where["context"]
    if where["redefined"]:
        yield "Warning", "The tool's definition has changed since an earlier approval."
    yield "Collect by", where["lapses_at"]


def decide(options: Namespace) -> None:
    body = {"type": options.type, "version": options.version}
    for name in ("message", "note"):
        if (given := getattr(options, name)) is not None:
            body[name] = given
    for name in ("args", "value"):
        if (given := getattr(options, name)) is not None:
            body[name] = json_in(f"--{name}", given)
    if options.grant is not None:
        body["grant"] = json_in("--grant", options.grant)
    review = Client(options).post(f"reviews/{options.id}/decision", body, options.idempotency_key)
    about = line(review["tool"] or review["kind"])
    said = f"{about}: {options.type}. It is {review['status']}."
    if body.get("grant") is not None:
        said += " A grant covers later calls of its run."
    if (review.get("elsewhere") or {}).get("lapses_at"):
        said += " The call runs once its caller collects the approval."
    if editor := review.get("edited_by"):
        said += f" Its arguments were edited by {line(editor)}."
    print(json.dumps(review) if options.json else said)
