"""Starts, follows, lists and cancels runs."""

import json
import sys
import time
from argparse import Namespace

from interlock.cli.client import Client, Unreachable, json_in
from interlock.cli.output import line, table, text
from interlock.protocol.errors import Invalid
from interlock.protocol.states import ENDED, RunStatus
from interlock.protocol.values import Json

_POLL_SECONDS = 0.3
# A follower waits this long for a console that is restarting.
_OUTAGE_SECONDS = 60
_EXIT_CODES = {RunStatus.SUCCEEDED: 0, RunStatus.WAITING: 3}
# By `stop_confirmed`, for an agent that runs elsewhere.
_STOPS = {
    None: "No call was in flight.",
    True: "Its calls in flight have ended.",
    False: "A call in flight could not be stopped.",
}


def start(options: Namespace) -> int:
    if (options.message is None) == (options.input is None):
        raise Invalid("Give either a message or --input.")
    body = {"agent": options.agent, "thread_id": options.thread}
    body["input"] = {"messages": [{"role": "user", "content": options.message}]}
    for name, flag in ("input", "--input"), ("context", "--context"), ("config", "--run-config"):
        if (given := getattr(options, name)) is not None:
            body[name] = json_in(flag, given)
    client = Client(options)
    run = client.post("runs", body, options.idempotency_key)
    if options.follow or options.until_paused:
        return _Follower(client, run["id"], options).follow()
    print(json.dumps(run) if options.json else run["id"])
    return 0


def follow(options: Namespace) -> int:
    return _Follower(Client(options), str(options.id), options).follow()


def index(options: Namespace) -> None:
    filters = {name: getattr(options, name) for name in ("status", "agent", "thread")}
    runs = list(Client(options).every("runs", outputs=options.json, **filters))
    columns = ("id", "status", "agent", "requester", "created_at")
    rows = [[_listed(run, name) for name in columns] for run in runs]
    headings = ["RUN", "STATUS", "AGENT", "REQUESTER", "CREATED"]
    print(json.dumps(runs) if options.json else "\n".join(table(headings, rows)))


def _listed(run: Json, name: str) -> Json:
    if not run.get("elsewhere"):
        return run[name]
    if name == "status" and run[name] == RunStatus.SUCCEEDED:
        return "closed"
    return "(elsewhere)" if name == "requester" else run[name]


def cancel(options: Namespace) -> int:
    client = Client(options)
    body = {"run_ids": list(map(str, options.ids)), "reason": options.reason}
    outcomes = client.post("cancels", body)["items"]
    for outcome in outcomes:
        if outcome["detail"]:
            print(f"interlock: {outcome['id']}: {line(outcome['detail'])}", file=sys.stderr)
    runs = [_stopped(client, outcome["id"]) for outcome in outcomes if not outcome["detail"]]
    for said in [json.dumps(runs)] if options.json else map(_ending, runs):
        print(said)
    return 0 if len(runs) == len(outcomes) else 1


def _stopped(client: Client, run_id: str) -> Json:
    while (run := client.get(f"runs/{run_id}"))["status"] not in ENDED:
        time.sleep(_POLL_SECONDS)
    return run


def _ending_elsewhere(run: Json) -> str:
    if run["status"] == RunStatus.SUCCEEDED:
        return f"Run {run['id']} was closed after an hour without calls."
    said = [f"Run {run['id']} {run['status']}.", text(run["error"] or "")]
    if run["status"] == RunStatus.CANCELLED:
        said += [_STOPS[run["stop_confirmed"]], "The agent runs elsewhere, and was not stopped."]
    if run["elsewhere"]["blocked_at"]:
        said.append(f"Its calls are refused until `interlock thread release {run['thread_id']}`.")
    return " ".join(filter(None, said))


def _ending(run: Json) -> str:
    if run.get("elsewhere"):
        return _ending_elsewhere(run)
    doubt = ", but nobody could confirm the stop" if run["stop_confirmed"] is False else ""
    return f"Run {run['id']} {run['status']}{doubt}. {text(run['error'] or '')}".strip()


class _Follower:
    def __init__(self, client: Client, run_id: str, options: Namespace) -> None:
        self.client, self.run_id, self.as_json = client, run_id, options.json
        self.stops_at = (*ENDED, RunStatus.WAITING) if options.until_paused else ENDED
        self.seen: set[str] = set()
        self.has_spoken = False

    def follow(self) -> int:
        answered_at = time.monotonic()
        while True:
            try:
                # The run first: all that it said before it ended is then there to be listed.
                run = self.client.get(f"runs/{self.run_id}")
                self._show_news(run)
            except Unreachable:
                if not self.seen or time.monotonic() - answered_at > _OUTAGE_SECONDS:
                    raise
            else:
                answered_at = time.monotonic()
                if run["status"] in self.stops_at:
                    break
            time.sleep(_POLL_SECONDS)
        has_output = run["status"] == RunStatus.SUCCEEDED and not run.get("elsewhere")
        if has_output and not (self.has_spoken or self.as_json):
            print(text(run["output"]))
        self._say("run", run, _ending(run))
        return _EXIT_CODES.get(run["status"], 1)

    def _show_news(self, run: Json) -> None:
        if self._is_new(run):
            self._say("run", run, f"Run {run['id']} on thread {run['thread_id']}")
        for message in filter(self._is_new, self.client.every("messages", run=self.run_id)):
            self.has_spoken = True
            said = [text(message["text"])] * bool(message["text"])
            said += [f"{line(call['name'])} {line(call['args'])}" for call in message["tool_calls"]]
            words = "\n".join(said).replace("\n", "\n    ")
            self._say("message", message, f"{line(message['role'])}: {words}")
        pending = self.client.every("reviews", run=self.run_id, status="pending")
        for review in filter(self._is_new, pending):
            link = f"{self.client.url}/?review={review['id']}"
            self._say(
                "review", review, f"Waiting for {line(review['tool'] or review['kind'])}: {link}"
            )

    def _is_new(self, item: Json) -> bool:
        is_new = item["id"] not in self.seen
        self.seen.add(item["id"])
        return is_new

    def _say(self, event: str, item: Json, words: str) -> None:
        print(json.dumps({"event": event, **item}) if self.as_json else words, flush=True)
