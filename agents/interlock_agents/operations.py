"""An operations agent. Its jobs are real subprocesses, it edits real files, and it can run away."""

import re
import subprocess
import sys
import time
from typing import Annotated

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from pydantic import Field

from interlock import effect
from interlock_agents import model, settings
from interlock_agents.files import demo_file
from interlock_agents.model import Turn, call, outcome

_JOB = """
import os, sys, time
for second in range(int(sys.argv[1])):
    print(time.strftime("%X"), f"process {os.getpid()}, second {second + 1}", flush=True)
    time.sleep(1)
"""
_SERVICES = {"web": "healthy", "database": "healthy", "search": "unhealthy"}
_HELP = (
    "I can run a job, such as a backup or a reindex, and check the services "
    f"{', '.join(_SERVICES)}. I can also set their workers, timeout, retries and log level. "
    "Try: Run the backup job for 60 seconds."
)
_UNITS = {"s": 1, "m": 60, "h": 3600}
_SETTING = re.compile(
    r"\b(?P<key>workers|timeout|retries)\b[^.]*\bto (?P<number>\d{1,6})(?: ?s(?:ec\w*)?)?"
    r"(?! ?(?:m|ms|min\w*|h|hours?)\b|[.,]?\w)"
    r"|\blog(?:ging)? level\b[^.]*\bto (?P<level>debug|info|warning|error)\b"
)
_DECLINED = re.compile(r"\b(don'?t|do not|never|stop|cancel)\b")


@tool
def run_job(
    name: Annotated[str, Field(pattern=r"^[a-z0-9-]{1,40}$")],
    seconds: Annotated[int, Field(ge=1, le=86_400, description="How long the job takes.")],
) -> str:
    """Run a maintenance job to its end. It writes a line to its log every second."""
    path = demo_file("jobs", f"{name}.log")
    with path.open("a") as log:
        subprocess.run([sys.executable, "-c", _JOB, str(seconds)], stdout=log, check=True)
    return f"The {name} job finished after {seconds} s. Its log is {path}"


@tool
@effect(kind="read_only")
def check_service(name: str) -> str:
    """Check the health of a service: web, database or search."""
    time.sleep(1)
    return f"{name} is {_SERVICES.get(name, 'not a service that I know')}."


def rules(turn: Turn) -> AIMessage:
    request = turn.request.lower()
    service = next((name for name in _SERVICES if name in request), None)
    job = re.search(r"\b(backup|back up|reindex|migrat|cleanup|export|deploy|job)", request)
    last = outcome(turn.results[-1]).partition("\n\n")[0] if turn.results else ""
    named = re.findall(r"\b(workers|timeout|retries|log(?:ging)? level)\b", request)
    setting = _SETTING.search(request) if len(named) == 1 else None
    if setting and not _DECLINED.search(request):
        return _change(turn, setting)
    if named and not job:
        return AIMessage("I changed nothing. Write it like: Set the timeout of web to 30 seconds.")
    if job and not _DECLINED.search(request):
        if turn.results:
            return AIMessage(last)
        name = {"back up": "backup", "migrat": "migration", "job": "maintenance"}.get(
            job[1], job[1]
        )
        length = re.search(r"(\d{1,6})\s?(s|m|h)", request)
        seconds = int(length[1]) * _UNITS[length[2]] if length else 60
        log = demo_file("jobs", f"{name}.log")
        return call(
            "run_job", f"I will run the {name} job. Watch {log}", name=name, seconds=seconds
        )
    if re.search(r"\b(until|keep|forever|run away|runaway)\b", request):
        if last.endswith(" is healthy."):
            return AIMessage(last)
        return call("check_service", name=service or "search")
    if service or re.search(r"\b(check|health|status|services?)\b", request):
        todo = ([service] if service else list(_SERVICES))[len(turn.results) :]
        if todo:
            return call("check_service", name=todo[0])
        return AIMessage("\n".join(map(outcome, turn.results)))
    return AIMessage(_HELP)


def _change(turn: Turn, setting: re.Match[str]) -> AIMessage:
    """Reads each file, and then edits them one after the other."""
    request = turn.request.lower()
    files = [path for path, name in settings.FILES.items() if name in request]
    if not files and re.search(r"\b(all|every|each|everywhere)\b", request):
        files = list(settings.FILES)
    if not files:
        return AIMessage(f"Name one of {', '.join(_SERVICES)}, or say every service.")
    if turn.results and turn.results[-1].status == "error":
        refusal = outcome(turn.results[-1]).partition("\n\n")[0]
        return AIMessage(f"I stopped there, and will not try again. {refusal}")
    read, edited = turn.results_of("read_file"), turn.results_of("edit_file")
    if len(read) < len(files):
        return call("read_file", file_path=files[len(read)])

    key = setting["key"] or "level"
    value = str(int(setting["number"])) if setting["key"] else f'"{setting["level"]}"'
    edits = []
    for path, result in zip(files, read, strict=True):
        for old in result.text.split("\n\n"):
            new = re.sub(rf"(?m)^{key} = \S+", f"{key} = {value}", old)
            if new != old:
                edits.append({"file_path": path, "old_string": old, "new_string": new})
    if todo := edits[len(edited) :]:
        return call("edit_file", f"I will set {key} to {value}.", **todo[0])
    return AIMessage("\n".join(map(outcome, edited)) or "There is nothing to change.")


_model = model.choose(rules)
graph = create_agent(
    _model,
    [run_job, check_service, *settings.TOOLS],
    system_prompt=(
        "You are an operations agent. Run the jobs and checks that you are asked for. "
        "Read a file before you edit it."
    ),
    middleware=[
        HumanInTheLoopMiddleware(
            {
                "run_job": {
                    "allowed_decisions": ["approve", "edit", "reject"],
                    "description": "A job of more than two minutes needs approval.",
                    "when": lambda request: (
                        float(request.tool_call["args"].get("seconds", 0)) > 120
                    ),
                },
                "edit_file": {
                    "allowed_decisions": ["approve", "edit", "reject"],
                    "description": "Changes a service's settings.",
                },
            },
            interrupt_mode="per_call",
        )
    ],
).with_config(
    model.labels(
        _model,
        "Run the backup job for 90 seconds",
        "Raise the timeout of search to 30 seconds",
        "Set the log level of every service to debug",
        "Reindex for 10 minutes",
        "Keep checking search until it is healthy",
    )
)
