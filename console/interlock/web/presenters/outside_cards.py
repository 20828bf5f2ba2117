"""What the card of an agent that runs elsewhere says beside its call."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from interlock.models import OutsideCall, Review
from interlock.protocol import schemas
from interlock.protocol.states import ReviewStatus
from interlock.protocol.values import Json
from interlock.runs import elsewhere

REDEFINED = (
    "The tool's definition on its MCP server has changed since an earlier approval, so that "
    "approval no longer counts. Read its description and schema again."
)


class Claim(NamedTuple):
    label: str
    value: Json

    @property
    def name(self) -> str:
        """By which the whole of a long one is fetched."""
        return self.label.lower()


@dataclass(frozen=True)
class Claims:
    """What one party has sent for the card. It is shown as plain text, apart from all else."""

    heading: str
    items: list[Claim]

    caveat = "Interlock has not checked any of this."


@dataclass(frozen=True)
class Outside:
    review: Review
    call: OutsideCall

    until_settled = (
        "Until its outcome is settled, this and identical calls are answered as unknown."
    )

    @property
    def door(self) -> str:
        server = self.call.server
        return f"the MCP gateway, for the server {server}" if server else "the call API"

    @property
    def on_approval(self) -> str:
        if self.call.server:
            return "Interlock makes an approved call only for a caller who waits or comes back."
        return "Interlock does not make the call. The service does, once it collects an approval."

    @property
    def has_own_schema(self) -> bool:
        """Where none was sent, Interlock has inferred one from the arguments."""
        return self.review.schema is not None and not schemas.may_be_inferred(self.review.schema)

    @property
    def claims(self) -> list[Claims]:
        review = self.review
        own = [
            Claim("Thread", elsewhere.name_of(self.call.run.thread)),
            Claim("Context", self.call.context),
        ]
        # An unknown outcome's description is Interlock's own, and says why its result was lost.
        tool = [] if review.effect_id else [Claim("Description", review.description)]
        if self.has_own_schema:
            tool.append(Claim("Schema", review.schema))
        by_party = {"What its caller says": own + tool}
        if self.call.server:
            by_party = {"What its caller says": own, "What the MCP server says of the tool": tool}
        return [
            Claims(heading, given)
            for heading, items in by_party.items()
            if (given := [each for each in items if each.value not in (None, "", {})])
        ]

    @property
    def is_redefined(self) -> bool:
        return elsewhere.is_redefined(self.call, self.review)

    @property
    def lapses_at(self) -> datetime | None:
        return elsewhere.lapses_at(self.call, self.review)

    @property
    def why_never_run(self) -> str:
        """What its caller is told of a card that was withdrawn, or approved in vain."""
        decision = self.review.decision
        is_in_vain = (
            decision.lets_it_run if decision else self.review.status == ReviewStatus.WITHDRAWN
        )
        return self.call.message if is_in_vain and self.call.effect_id is None else ""
