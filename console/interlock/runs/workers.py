"""What a worker tells the database about itself and its agents."""

import dataclasses
from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Collate, Now

from interlock.models import Agent, Worker
from interlock.protocol.agent_info import AgentInfo
from interlock.protocol.control import Catalogue
from interlock.runs.agents import workers_for


@transaction.atomic
def publish(agents: list[AgentInfo]) -> None:
    list(Agent.objects.select_for_update().order_by(Collate("name", "C")).values_list("pk"))
    # One worker's failure to load an agent must not take it from the workers that have it.
    kept = {info.name for info in agents if info.error and workers_for(info.name).exists()}
    # By name, so that two workers which start together lock the rows in one order.
    for position, info in sorted(enumerate(agents), key=lambda pair: pair[1].name):
        if info.name not in kept:
            fields = dataclasses.asdict(info) | {"position": position}
            Agent.objects.update_or_create(name=info.name, defaults=fields)
    Worker.objects.filter(heartbeat_at__lt=Now() - timedelta(days=1)).delete()


def beat(
    worker_id: UUID,
    *,
    name: str,
    catalogue: Catalogue,
    ready: bool,
    slots: int,
    policy_warnings: Sequence[str] = (),
    policy_error: str = "",
) -> None:
    state = {"ready": ready, "policy_warnings": policy_warnings, "policy_error": policy_error}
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
