"""What may be very long: a message's text, and a run's output.

Callers have already been allowed to read the run. What is stored has been masked.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Coalesce, Left, Length

from interlock.models import Message, Run
from interlock.protocol import values
from interlock.protocol.values import Json
from interlock.runs import large_values

PREVIEW_CHARACTERS = 8_000
_IN_ITS_ROW = 16_000
_SENT_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Preview:
    """The start of a text, and the length of the whole."""

    start: str
    length: int

    @property
    def is_cut(self) -> bool:
        return self.length > len(self.start)

    def __bool__(self) -> bool:
        return self.length > 0


def preview(text: str, characters: int = PREVIEW_CHARACTERS) -> Preview:
    return Preview(text[:characters], len(text))


def with_previews(messages: QuerySet[Message]) -> QuerySet[Message]:
    """Reads what `preview_of` needs, and no more of each text."""
    return messages.defer("text").annotate(
        text_start=Left("text", PREVIEW_CHARACTERS),
        text_length=Coalesce("long_length", Length("text")),
    )


def preview_of(message: Message) -> Preview:
    """Of a message that was read `with_previews`. It makes no query."""
    return Preview(vars(message)["text_start"], vars(message)["text_length"])


def fields(thread_id: UUID, text: str) -> dict[str, Json]:
    """The fields of a message with this text."""
    if len(text) <= _IN_ITS_ROW:
        return {"text": text, "long_text": None, "long_length": None}
    text = values.storable(text)
    kept = large_values.shrunk(thread_id, text)
    return {"text": text[:_IN_ITS_ROW], "long_text": kept, "long_length": len(text)}


def texts_of(messages: list[Message]) -> list[str]:
    return large_values.each_whole((m.thread_id, m.long_text or m.text) for m in messages)


def whole_text(message: Message) -> Iterator[str]:
    """It is read when its first part is asked for."""
    [text] = texts_of([message])
    for offset in range(0, len(text), _SENT_AT_ONCE):
        yield text[offset : offset + _SENT_AT_ONCE]


def output(run: Run) -> Json:
    """With markers in place of its attachments."""
    return large_values.whole(run.thread_id, run.output)


def outputs_of(runs: list[Run]) -> list[Json]:
    return large_values.each_whole((run.thread_id, run.output) for run in runs)
