"""How people have decided calls of the same tool of the same agent."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from interlock.database import prepared
from interlock.protocol.decisions import VERDICTS, DecisionType

# Of each tool. The index knows no agent, so those of other agents are read too, and dropped.
_MOST_READ = 200
_MOST_COUNTED = 50
_LONGEST_REASON = 300

# It has the conditions of the index `review_precedents`, as constants, so that any plan uses it.
# With a plain `=`, Postgres may walk through all decisions by their time to find a rare tool.
# With a plain LIMIT, it may read all those of a common one, and sort them.
_LATEST = f"""
    SELECT run.agent, wanted.tool, wanted.moment, past.id, past.decision_type, past.closed_by,
           past.closed_at, left(past.decision_message, {_LONGEST_REASON + 1})
    FROM unnest(%s::text[], %s::timestamptz[]) AS wanted (tool, moment)
    CROSS JOIN LATERAL (
        SELECT id, run_id, tool, decision_type, closed_by, closed_at, decision_message
        FROM interlock_review
        WHERE left(tool, 100) = ANY(ARRAY[left(wanted.tool, 100)]) AND closed_at < wanted.moment
            AND status = 'decided' AND kind = 'tool_call' AND grant_id IS NULL
            AND NOT closed_by LIKE 'the rule %%'
        ORDER BY left(tool, 100) DESC, closed_at DESC LIMIT (SELECT {_MOST_READ})
    ) AS past
    JOIN interlock_run AS run ON run.id = past.run_id
    WHERE past.tool = wanted.tool
    ORDER BY past.closed_at DESC
"""


@dataclass(frozen=True)
class Past:
    review_id: UUID
    type: str
    by: str
    at: datetime
    message: str

    @property
    def reason(self) -> str:
        is_cut = len(self.message) > _LONGEST_REASON
        return self.message[:_LONGEST_REASON] + "…" if is_cut else self.message


@dataclass(frozen=True)
class Precedents:
    """The latest first."""

    decisions: list[Past]

    @property
    def counts(self) -> list[tuple[str, str, int]]:
        """Each decision that was made, with its word and its number."""
        found = Counter(past.type for past in self.decisions)
        return [(type_, VERDICTS[type_], found[type_]) for type_ in DecisionType if found[type_]]

    @property
    def last_rejection(self) -> Past | None:
        return next((past for past in self.decisions if past.type == DecisionType.REJECT), None)


def before(
    wanted: Collection[tuple[str, datetime]],
) -> dict[tuple[str, str, datetime], Precedents]:
    """For each tool and moment, by agent, tool and moment.

    What a grant, a rule or an expiry has closed does not count.
    """
    columns = [[tool for tool, _ in wanted], [moment for _, moment in wanted]]
    found: dict[tuple[str, str, datetime], Precedents] = {}
    for agent, tool, moment, *past in prepared.execute(_LATEST, columns):
        decisions = found.setdefault((agent, tool, moment), Precedents([])).decisions
        if len(decisions) < _MOST_COUNTED:
            decisions.append(Past(*past))
    return found
