"""What a worker tells the database about itself and its agents."""

import dataclasses
from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Collate, Now

from interlock.governance.rules import projects
from interlock.models import Agent, Worker
from interlock.protocol.agent_info import AgentInfo
from interlock.protocol.control import Catalogue
from interlock.protocol.errors import SetupError
from interlock.runs.agents import workers_for


@transaction.atomic
def publish(agents: list[AgentInfo]) -> None:
    projects.lock()
    _require_no_service([info.name for info in agents])
    list(Agent.objects.select_for_update().order_by(Collate("name", "C")).values_list("pk"))
    # One worker's failure to load an agent must not take it from the workers that have it.
    kept = {info.name for info in agents if info.error and workers_for(info.name).exists()}
    # By name, so that two workers which start together lock the rows in one order.
    for position, info in sorted(enumerate(agents), key=lambda pair: pair[1].name):
        if info.name not in kept:
            fields = dataclasses.asdict(info) | {"position": position}
            Agent.objects.update_or_create(name=info.name, defaults=fields)
    Worker.objects.filter(heartbeat_at__lt=Now() - timedelta(days=1)).delete()


def _require_no_service(graphs: list[str]) -> None:
    """Rules, grants and the stop switch go by name, so the two would share theirs."""
    services = Agent.objects.filter(is_service=True).values_list("name", flat=True)
    taken = {name.lower() for name in services}
    for name in graphs:
        if name.lower() in taken:
            raise SetupError(
                f"The graph {name!r} has the name of a service. Rename it in langgraph.json."
            )


def beat(
    worker_id: UUID,
    *,
    name: str,
    catalogue: Catalogue,
    ready: bool,
    slots: int,
    policy_warnings: Sequence[str] = (),
    policy_error: str = "",
    project_id: int | None = None,
) -> None:
    state = {"ready": ready, "policy_warnings": policy_warnings, "policy_error": policy_error}
    state["project_id"] = project_id
    if not Worker.objects.filter(pk=worker_id).update(heartbeat_at=Now(), **state):
        Worker.objects.create(
            pk=worker_id,
            name=name,
            agents=[agent.name for agent in catalogue.agents],
            failed=[agent.name for agent in catalogue.agents if agent.error],
            warnings=catalogue.warnings,
            slots=slots,
            **state,
        )
