"""The policy in force. It is changed only by saving `interlock.toml`."""

from datetime import datetime
from typing import Any

from ninja import Router, Schema
from pydantic import Field

from interlock.api.base import Authenticated, answers
from interlock.governance.rules import overview
from interlock.runs import agents

router = Router(tags=["Policy"])


class VersionOut(Schema):
    number: int = Field(validation_alias="version.number")
    digest: str = Field(validation_alias="version.digest")
    rules_digest: str = Field(
        validation_alias="version.rulebook", description="As `policy` in audit entries."
    )
    text: str = Field(validation_alias="version.text")
    created_at: datetime = Field(validation_alias="version.created_at")
    agents: list[str]


class PolicyOut(Schema):
    digest: str = Field(description="Of the newest version in force. Empty without a policy.")
    error: str | None = Field(description="Why a worker's file is not in force.")
    versions: list[VersionOut] = Field(description="Those in force: one for each project.")


@router.get("/policy", response=answers(PolicyOut))
def get_policy(request: Authenticated) -> dict[str, Any]:
    found = overview.in_force(request.auth)
    return {
        "digest": found[0].version.digest if found else "",
        "error": "\n".join(agents.policy_errors()) or None,
        "versions": found,
    }
