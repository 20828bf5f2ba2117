"""Lists and decides reviews."""

import json
from argparse import Namespace

from interlock.cli.client import Client, json_in
from interlock.cli.output import line, table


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
            (review.get("approved_args") or review["args"]) if review["tool"] else review["value"],
        ]
        for review in reviews
    ]
    headings = ["REVIEW", "STATUS", "VERSION", "ABOUT", "ALLOWS", "EDITOR", "ASKS"]
    print(json.dumps(reviews) if options.json else "\n".join(table(headings, rows)))


def decide(options: Namespace) -> None:
    body = {"type": options.type, "version": options.version}
    if options.message is not None:
        body["message"] = options.message
    for name in ("args", "value"):
        if (given := getattr(options, name)) is not None:
            body[name] = json_in(f"--{name}", given)
    review = Client(options).post(f"reviews/{options.id}/decision", body, options.idempotency_key)
    about = line(review["tool"] or review["kind"])
    said = f"{about}: {options.type}. It is {review['status']}."
    if editor := review.get("edited_by"):
        said += f" Its arguments were edited by {line(editor)}."
    print(json.dumps(review) if options.json else said)
