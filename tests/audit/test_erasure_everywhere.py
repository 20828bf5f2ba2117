"""A real thread, with the same text in every place that takes one."""

import base64
import re
import subprocess
import uuid

import httpx

from tests.support import programs
from tests.support.console import PASSWORD, Run, eventually, sdk_of

LISTS = ("reviews", "decisions", "effects", "messages")


def dump(console):
    command = [programs.postgres_tools() / "pg_dump", "--data-only", console.database_url]
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout


def tables_with(text, dumped):
    """Binary columns are dumped in hexadecimal."""
    tables = re.split(r"^COPY \w+\.", dumped, flags=re.MULTILINE)
    forms = (text, text.encode().hex())
    return {table.split()[0] for table in tables if any(form in table for form in forms)}


def busy_thread(console, bench, secret):
    """Returns its runs."""
    with sdk_of(console, "otto") as sdk:
        thread_id = sdk.threads.create(metadata={"customer": secret})["thread_id"]
        sdk.threads.update(thread_id, metadata={secret: 1})
        plan = bench.plan(
            bench.call("transfer", amount=2000, memo=f"{secret} {'long ' * 3000}"),
            bench.call("transfer", amount=20000, memo=secret),
            bench.call("transfer", amount=100, memo=secret),
            bench.call("transfer", amount=101, memo=secret),
            bench.call("transfer", amount=1, memo=secret),
        )
        started = sdk.runs.create(
            thread_id,
            "open",
            input=plan,
            metadata={"about": secret},
            config={"configurable": {"customer": secret}},
            stream_mode=["values", "messages"],
        )
    paying = Run(console, started["run_id"], thread_id)
    card = paying.card()
    console.api("POST", f"reviews/{card['id']}/comments", json={"text": secret})
    console.decide(card, "edit", args=card["args"] | {"amount": 1500}, message=secret)
    console.decide(card, "approve", who="remy", version=2, note=secret)
    eventually(lambda: paying.card()["args"]["amount"] == 100)
    paying.decide("approve", grant={"pinned": ["memo"]})
    assert paying.ending() == "succeeded"

    picture = f"data:image/png;base64,{base64.b64encode(secret.encode() * 200).decode()}"
    shown = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": picture}}]}
    body = {"agent": "open", "thread_id": thread_id, "input": {"messages": [shown]}}
    body["input"]["messages"] += bench.plan(
        bench.call("transfer", amount=200, memo=secret), bench.call("transfer", amount=300)
    )["messages"]
    headers = {"x-api-key": console.tokens["otto"], "Idempotency-Key": uuid.uuid4().hex}
    answer = console.http.post("/api/v1/runs", json=body, headers=headers).raise_for_status()
    cancelled = Run(console, answer.json()["id"], thread_id)
    cancelled.decide("reject", message=secret)
    eventually(lambda: cancelled.card()["args"]["amount"] == 300)
    console.api("POST", f"runs/{cancelled.id}/cancel", json={"reason": secret})
    assert cancelled.ending() == "cancelled"
    return [paying, cancelled]


def pages_about(console, runs):
    """The text of each page and list that shows them."""
    paths = ["/runs", "/grants", "/rules", "/audit", "/decisions", f"/threads/{runs[0].thread_id}"]
    paths += [f"/threads/{runs[0].thread_id}/erase", "/api/v1/grants"]
    for run in runs:
        paths += [f"/runs/{run.id}{part}" for part in ("", "/steps", "/texts/input")]
        paths += [f"/audit/{entry['seq']}" for entry in run.list("audit")]
        paths += [f"/?review={review['id']}" for review in run.list("reviews")]
        paths += [f"/api/v1/{what}?run={run.id}" for what in LISTS]
        paths += [f"/api/v1/runs/{run.id}", f"/langgraph/threads/{run.thread_id}/runs/{run.id}"]
    paths += [f"/langgraph/threads/{runs[0].thread_id}{part}" for part in ("", "/state", "/runs")]
    headers = {"x-api-key": console.tokens["ana"]}
    with httpx.Client(base_url=console.url, headers=headers, trust_env=False, timeout=60) as http:
        key = re.search(r'csrfmiddlewaretoken" value="(\w+)', http.get("/accounts/login/").text)[1]
        form = {"login": "ana", "password": PASSWORD, "csrfmiddlewaretoken": key}
        assert http.post("/accounts/login/", data=form).status_code == 302
        return {path: http.get(path).raise_for_status().text for path in paths}


def test_the_erased_text_is_nowhere_in_a_dump_or_on_a_page(ruled, bench):
    secret = f"Lane{uuid.uuid4().hex[:12]}"
    runs = busy_thread(ruled, bench, secret)
    before = tables_with(secret, dump(ruled))
    ours = "attachment auditentry batch comment effect leg message piece review ruling run"
    assert before >= {f"interlock_{name}" for name in f"{ours} thread vote".split()}
    assert any(table.startswith("checkpoint") for table in before)

    done = ruled.command("audit", "erase", "--thread", runs[0].thread_id, "--reason", "Asked for")
    assert done.returncode == 0, done.stderr

    assert tables_with(secret, dump(ruled)) == set()
    assert [path for path, text in pages_about(ruled, runs).items() if secret in text] == []
    checked = ruled.command("audit", "verify")
    assert (checked.returncode, "are erased" in checked.stdout) == (0, True)
    edited = runs[0].list("reviews")[0]
    assert (edited["edited_by"], edited["args"], edited["approved_args"]) == ("rosa", None, None)
