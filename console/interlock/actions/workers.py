"""What a worker tells the database about itself and its agents."""

import dataclasses
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now

from interlock.models import Agent, Worker
from interlock.protocol.control import Catalogue
from interlock.protocol.wire import AgentInfo


@transaction.atomic
def publish(agents: list[AgentInfo]) -> None:
    # By name, so that two workers which start together lock the rows in one order.
    for position, info in sorted(enumerate(agents), key=lambda pair: pair[1].name):
        fields = dataclasses.asdict(info) | {"position": position}
        Agent.objects.update_or_create(name=info.name, defaults=fields)
    Worker.objects.filter(heartbeat_at__lt=Now() - timedelta(days=1)).delete()


def beat(worker_id: UUID, *, name: str, catalogue: Catalogue, ready: bool, slots: int) -> None:
    if not Worker.objects.filter(pk=worker_id).update(heartbeat_at=Now(), ready=ready):
        agents, warnings = [agent.name for agent in catalogue.agents], catalogue.warnings
        Worker.objects.create(
            pk=worker_id, name=name, agents=agents, warnings=warnings, ready=ready, slots=slots
        )
