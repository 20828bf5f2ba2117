"""Answers an executor's requests."""

from typing import Any

from interlock.governance.calls import budgets, fates, guard, journal, proposals, refusals, settling
from interlock.governance.reviews import stored_answers
from interlock.models import Attempt
from interlock.protocol import wire
from interlock.runs import transcript, undoing


def serve(attempt: Attempt, request: wire.Request[Any]) -> object:
    match request:
        case wire.Begin():
            return guard.begin(attempt, request)
        case wire.Finish():
            return journal.finish(attempt, request)
        case wire.Spend():
            return budgets.spend(attempt, request)
        case wire.Overspent():
            return budgets.judge(attempt, request)
        case wire.Answers(questions):
            return refusals.answer(attempt, questions)
        case wire.Previewing(questions):
            return {q.key for q in questions if stored_answers.stored_decision(attempt.run_id, q)}
        case wire.Screen():
            return proposals.screen(attempt, request)
        case wire.HandOver():
            return proposals.hand_over(attempt, request)
        case wire.Recall():
            return fates.answer(attempt.run.thread_id, request)
        case wire.LostCalls(checkpoint_id):
            return fates.lost_calls(attempt.run.thread_id, checkpoint_id)
        case wire.Note():
            return transcript.note(attempt, request)
        case wire.Unguarded():
            proposals.note_unguarded(attempt, request)
        case wire.Reconciled():
            settling.reconciled(attempt, request)
        case wire.RunsSubagent(effect_id):
            journal.mark_container(attempt, effect_id)
        case wire.Typing(text):
            transcript.typing(attempt, text)
        case wire.Rewound():
            undoing.rewound(attempt)
        case _:
            raise TypeError(f"Unknown request {type(request).__name__}")
    return None
