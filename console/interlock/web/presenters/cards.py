"""All that one review's card shows."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from interlock.accounts import access
from interlock.governance.reviews.deciding import validated
from interlock.governance.reviews.surroundings import Surroundings
from interlock.governance.rules import rulebooks
from interlock.models import Person, Review, Vote
from interlock.protocol import masks
from interlock.protocol.decisions import NOT_EXECUTED, DecisionType
from interlock.protocol.errors import Invalid, Refusal
from interlock.protocol.rules import DEFAULT_RULE, Terms, Then, is_among
from interlock.protocol.states import EffectKind, ReviewKind, RunStatus
from interlock.protocol.values import Json
from interlock.web.presenters import answer_forms, argument_fields, diffs, outside_cards
from interlock.web.presenters.background import Background

# A field, its text and its problem.
Row = tuple[argument_fields.Field, str, str]


@dataclass
class Card:
    """`draft` is what was posted, shown again with the `refusal` that it met."""

    person: Person
    review: Review
    draft: Mapping[str, str] = field(default_factory=dict)
    refusal: Refusal | None = None
    # Given by a page that has several cards.
    shared: Surroundings | None = None

    not_executed = NOT_EXECUTED
    default_rule = DEFAULT_RULE

    def __post_init__(self) -> None:
        if self.draft.get("type") == DecisionType.EDIT:
            self.draft = argument_fields.carried_over(self.fields, self.draft)

    @cached_property
    def around(self) -> Surroundings:
        return self.shared or Surroundings([self.review])

    @cached_property
    def outside(self) -> outside_cards.Outside | None:
        """For an agent that runs elsewhere."""
        call = self.around.outside_call(self.review)
        return outside_cards.Outside(self.review, call) if call else None

    @cached_property
    def has_voted(self) -> bool:
        return any(vote.person_id == self.person.pk for vote in self.around.votes(self.review))

    @cached_property
    def obstacle(self) -> str:
        """Why this person cannot decide it."""
        if self.has_voted:
            return "you have voted, and it waits for others"
        return access.why_barred(self.person, self.review)

    @property
    def is_closed(self) -> bool:
        """Whether it takes no decision from this person."""
        return not self.review.is_pending or bool(self.obstacle)

    @property
    def run_is_over(self) -> bool:
        return self.review.run.has_ended or self.review.run.status == RunStatus.CANCELLING

    @property
    def edition(self) -> str:
        """Empty at first, and different each time that its forms come to mean something else."""
        if self.review.is_erased:
            return "erased"
        if self.review.effect_id and self.run_is_over:
            return "ended"
        return f"v{self.review.version}" if self.review.version > 1 else ""

    @cached_property
    def tally(self) -> list[tuple[Terms, list[Vote]]]:
        return rulebooks.tally(self.review, self.around.votes(self.review))

    @property
    def needs_reason(self) -> bool:
        refusal = self.refusal.fields if self.refusal else {}
        return "message" in refusal or any(terms.require_reason for terms in self.review.rules)

    @property
    def escalates_to(self) -> str:
        due = [terms for terms in self.review.rules if terms.escalation]
        return min(due, key=lambda terms: terms.escalation or 0).escalate_to if due else ""

    @property
    def declaration(self) -> str:
        """The lines of `interlock.toml` that would spare people this card."""
        tool = self.review.tool
        name = tool if re.fullmatch(r"[\w-]+", tool, re.ASCII) else json.dumps(tool)
        return f'[tools.{name}]\neffect = "read_only"    # or "idempotent"'

    @property
    def description(self) -> str:
        """Without the copy of the arguments that LangChain's default description ends in."""
        if self.review.run.is_outside:
            # It is somebody's claim, and is shown among those.
            return ""
        text = self.review.description.partition(f"\n\nTool: {self.review.tool}\nArgs: {{")[0]
        return "" if text == "Tool execution requires approval" else text

    @property
    def subagent(self) -> str:
        """The nodes on the way to the graph that asked, without their task ids."""
        parts = self.review.namespace.split("|")
        return " / ".join(part.partition(":")[0] for part in parts if not part.isdigit())

    @cached_property
    def background(self) -> Background:
        return Background(self.person, self.review, self.around)

    @cached_property
    def warnings(self) -> list[str]:
        review = self.review
        found: list[str] = []
        if review.effect:
            return found
        found += filter(None, [review.rule_error])
        if self.outside and self.outside.is_redefined:
            found.append(outside_cards.REDEFINED)
        if review.is_pending and review.edited_by:
            found.append(f"This call was {review.outcome_words}. An approval is for it as edited.")
        if review.rerun:
            found.append("An earlier try of this call was lost, and was settled as not done.")
        for terms in review.rules if review.is_pending else ():
            found += filter(None, [self.around.shortfall(review, terms)])
        if review.problem:
            found.append(f"The agent refused the last answer to this. {review.problem}")
        if review.effect_kind == EffectKind.IRREVERSIBLE:
            found.append("This tool is declared irreversible.")
        if review.repeat_of_id:
            found.append("An identical call has already succeeded. Approving this runs it again.")
        if self.around.has_unknown_twin(review):
            found.append("An identical call may have happened. This waits until that is settled.")
        if earlier := self.around.earlier_rejection(review):
            reason = f": {earlier.decision_message}" if earlier.decision_message else "."
            how = f"{earlier.verdict} by {earlier.closed_by}"
            found.append(f"An identical call on this thread was {how}{reason}")
        if review.is_pending and self.around.code_has_changed(review):
            found.append("The agent's code has changed since it asked.")
        return found

    @cached_property
    def others_pending(self) -> int:
        return self.around.others_pending(self.review)

    @cached_property
    def fields(self) -> list[argument_fields.Field]:
        if DecisionType.EDIT not in self.review.allowed or self.review.is_erased:
            return []
        return argument_fields.fields(self.review.schema, self.review.open_args, self.masked)

    @property
    def masked(self) -> list[str]:
        return masks.paths_of(self.review.run.masks, self.review.tool)

    @cached_property
    def preview(self) -> list[diffs.Change] | Refusal:
        """What the draft would change, or why it cannot be sent."""
        if self.draft.get("type") != DecisionType.EDIT or not self.fields:
            return []
        try:
            return diffs.changes(self.review.open_args, self._edited())
        except Invalid as error:
            return error

    @property
    def ruling_on_edit(self) -> str:
        """What the rules would add, so that a reviewer knows before sending the draft."""
        if not self.preview or isinstance(self.preview, Refusal):
            return ""
        judgement, _ = rulebooks.judge_edit(self.review, self._edited())
        if judgement and judgement.then == Then.DENY:
            return f'The rule "{judgement.rule}" denies these arguments, so this rejects the call.'
        new = [
            t for t in (judgement.terms if judgement else ()) if not is_among(t, self.review.rules)
        ]
        said = [f'The rule "{terms.rule}" then asks for {terms.needs}.' for terms in new]
        return " ".join(said + ["The other votes are reset."] * bool(rulebooks.votes(self.review)))

    def _edited(self) -> Json:
        return validated(self.review, self.decision()).args or {}

    @property
    def decided_changes(self) -> list[diffs.Change]:
        return diffs.changes(self.review.args, self.review.decision_args)

    @property
    def rows(self) -> list[Row]:
        return self._rows(self.fields)

    @cached_property
    def answer_parts(self) -> list[tuple[answer_forms.Part, list[Row], str, str]]:
        """Each with its fields, the text in its box, and its problem."""
        return [
            (
                part,
                self._rows(part.fields),
                self.draft.get(part.text_name, ""),
                self._problem(part.place),
            )
            for part in answer_forms.parts(self.review, self.draft)
            if self.review.kind == ReviewKind.QUESTION
        ]

    def _rows(self, fields: list[argument_fields.Field]) -> list[Row]:
        return [
            (each, self.draft.get(each.input_name, each.initial), self._problem(each.place))
            for each in fields
        ]

    @property
    def problems(self) -> dict[str, str]:
        return {name: self._problem(name) for name in ("message", "value")}

    @property
    def notice(self) -> str:
        """A refusal that no field shows. A banner already tells of a decision or a vote."""
        if self.refusal is None or not self.review.is_pending or self.has_voted:
            return ""
        rows = [*self.rows, *(row for _, rows, _, _ in self.answer_parts for row in rows)]
        shown = [problem for *_, problem in (*rows, *self.answer_parts)]
        return (
            ""
            if any(shown or self.problems.values()) or self.problems["message"]
            else self.refusal.message
        )

    def decision(self) -> dict[str, Json]:
        """The draft as a decision's body."""
        body: dict[str, Json] = {"type": self.draft.get("type")}
        if body["type"] == DecisionType.EDIT:
            body["args"] = argument_fields.read(self.fields, self.draft)
        elif self.review.kind == ReviewKind.QUESTION:
            body["value"] = answer_forms.read(self.review, self.draft)
        if "message" in self.draft:
            body["message"] = self.draft["message"].replace("\r\n", "\n")
        return body

    def repeats_own_decision(self) -> bool:
        """Whether the draft says what this person has already decided, or voted for."""
        review = self.review
        closed_it = not review.is_pending and review.closed_by == self.person.username
        try:
            body = self.decision()
            args = body.get("args") and masks.carry_over(
                review.open_args, body["args"], self.masked
            )
        except Invalid:
            return False
        if self.has_voted and body["type"] == DecisionType.APPROVE:
            return True
        if body["type"] == DecisionType.EDIT:
            differences = diffs.changes(review.decision_args or review.args or {}, args or {})
            return (closed_it or self.has_voted) and not differences
        sent = [body["type"], body.get("message", ""), body.get("value")]
        stored = [review.decision_type, review.decision_message, review.decision_value]
        return closed_it and sent == stored

    def _problem(self, path: str) -> str:
        found = self.refusal.fields if self.refusal else {}
        return " ".join(
            problem if place == path else f"{place.removeprefix(path + '.')}: {problem}"
            for place, problem in found.items()
            if place == path or place.startswith(path + ".")
        )
