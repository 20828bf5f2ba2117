"""What a worker tells the database about itself and its agents."""

import dataclasses
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Collate, Now

from interlock.audit import trail
from interlock.models import Agent, Rulebook, Worker
from interlock.protocol import values
from interlock.protocol.agent_info import AgentInfo
from interlock.protocol.control import Catalogue
from interlock.protocol.states import Owner
from interlock.runs.agents import workers_for


@transaction.atomic
def publish(agents: list[AgentInfo]) -> None:
    rows = Agent.objects.select_for_update().order_by(Collate("name", "C"))
    before = dict(rows.values_list("name", "rulebook"))
    # One worker's failure to load an agent must not take it from the workers that have it.
    kept = {info.name for info in agents if info.error and workers_for(info.name).exists()}
    # By name, so that two workers which start together lock the rows in one order.
    for position, info in sorted(enumerate(agents), key=lambda pair: pair[1].name):
        if info.name in kept:
            continue
        fields = dataclasses.asdict(info) | {"position": position}
        rules = values.plain(fields.pop("rules"))
        if info.rulebook:
            Rulebook.objects.get_or_create(digest=info.rulebook, defaults={"rules": rules})
        Agent.objects.update_or_create(name=info.name, defaults=fields)
    Worker.objects.filter(heartbeat_at__lt=Now() - timedelta(days=1)).delete()
    published = [info for info in agents if info.name not in kept]
    if changed := [info for info in published if info.rulebook != before.get(info.name, "")]:
        detail = {"policy": changed[0].rulebook, "rules": changed[0].rules}
        detail |= {"agents": [info.name for info in changed]}
        trail.record("policy.loaded", owner=Owner.POLICY, detail={**detail})


def beat(worker_id: UUID, *, name: str, catalogue: Catalogue, ready: bool, slots: int) -> None:
    if not Worker.objects.filter(pk=worker_id).update(heartbeat_at=Now(), ready=ready):
        agents, warnings = [agent.name for agent in catalogue.agents], catalogue.warnings
        Worker.objects.create(
            pk=worker_id,
            name=name,
            agents=agents,
            failed=[agent.name for agent in catalogue.agents if agent.error],
            warnings=warnings,
            ready=ready,
            slots=slots,
        )
