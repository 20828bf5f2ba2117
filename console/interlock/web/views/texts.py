"""The whole of a text, of which a page shows only the start."""

from uuid import UUID

from django.http import HttpRequest, StreamingHttpResponse
from django.views.decorators.http import require_safe

from interlock.governance.reviews import review_list
from interlock.models import Person, Run
from interlock.protocol import values
from interlock.protocol.errors import NotFound
from interlock.protocol.values import Json
from interlock.runs import long_texts, run_list, timeline
from interlock.serving import downloads
from interlock.web import pages
from interlock.web.presenters import previews, questions, run_sections, timeline_steps
from interlock.web.presenters.cards import Card


@require_safe
@pages.signed_in
def of_message(
    request: HttpRequest, person: Person, run_id: UUID, message_id: UUID
) -> StreamingHttpResponse:
    message = timeline.get_message(run_list.get_run_briefly(person, run_id), message_id)
    return downloads.of_text(long_texts.whole_text(message), "message")


@require_safe
@pages.signed_in
def of_run(request: HttpRequest, person: Person, run_id: UUID, name: str) -> StreamingHttpResponse:
    """`member` in the query chooses one member of an object."""
    value = _value(run_list.get_run_briefly(person, run_id), name)
    if member := request.GET.get("member"):
        found = {values.storable(k): v for k, v in value.items()} if isinstance(value, dict) else {}
        if member not in found:
            raise NotFound("This value has no such member. Its thread may have been pruned.")
        value = found[member]
    return downloads.of_text(iter([previews.as_text(value)]), name)


@require_safe
@pages.signed_in
def of_review(
    request: HttpRequest, person: Person, review_id: UUID, name: str
) -> StreamingHttpResponse:
    review = review_list.get_review(person, review_id)
    texts = {
        "question": questions.in_words(review.value),
        "answer": review.decision_value,
        "reason": review.decision_message,
    }
    if outside := Card(person, review).outside:
        texts |= {each.name: each.value for claims in outside.claims for each in claims.items}
    if name not in texts:
        raise NotFound("This review has no such text.")
    return downloads.of_text(iter([previews.as_text(texts[name])]), name)


def _value(run: Run, name: str) -> Json:
    match name.split("-"):
        case ["input"]:
            return run.input
        case ["request"]:
            return run_sections.request_of(run.input, is_chat=True).text
        case ["error"]:
            return run.error
        case ["output"]:
            return long_texts.output(run)
        case ["trace"]:
            return run.trace
        case ["remark", seq] if seq.isdecimal() and len(seq) < 19:
            return timeline_steps.remark(timeline.get_entry(run, int(seq)))
        case ["arguments", seq] if seq.isdecimal() and len(seq) < 19:
            [step] = timeline_steps.of([timeline.get_entry(run, int(seq))], run)
            return step.data
        case ["result", seq] if seq.isdecimal() and len(seq) < 19:
            [step] = timeline_steps.of([timeline.get_entry(run, int(seq))], run)
            if step.result:
                return step.result.value
    raise NotFound("This run has no such text.")
