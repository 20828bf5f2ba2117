"""Stores what a `preview` function has said, beside its review. The caller holds the run's lock."""

from interlock.governance.masks import masking
from interlock.models import Preview, Review
from interlock.protocol import masks
from interlock.protocol.previews import Previewed
from interlock.protocol.values import Json

_LONGEST_PROBLEM = 1000


def store(review: Review, previewed: Previewed) -> None:
    # A masked argument's old value is as secret as its new one.
    paths = [
        side + path
        for path in masks.paths_of(review.run.masks, review.tool)
        for side in ("", "before.", "after.")
    ]
    with masking.secrets_of(review.run) as secrets:
        value = _hide_copies(previewed.value, masks.placeholders(review.args), secrets)
        value = _hide_old_values(secrets.hide_args(value, paths), secrets)
        problem = secrets.hide(previewed.problem)
    if len(problem) > _LONGEST_PROBLEM:
        problem = problem[:_LONGEST_PROBLEM] + "…"
    Preview.objects.create(review=review, value=value, problem=problem)


def _hide_copies(value: Json, masked: set[str], secrets: masks.Secrets) -> Json:
    """Of the call's masked arguments, which may be too short for a search to find."""
    if not masked or value is None:
        return value
    if (placeholder := _placeholder(value, secrets)) in masked:
        return placeholder
    if isinstance(value, list):
        return [_hide_copies(item, masked, secrets) for item in value]
    if isinstance(value, dict):
        # What is under a masked argument's name is left to `hide_args`.
        return {
            name: item if name in secrets.names else _hide_copies(item, masked, secrets)
            for name, item in value.items()
        }
    return value


def _hide_old_values(value: Json, secrets: masks.Secrets) -> Json:
    """In each pair of `before` and `after`, however deep it is."""
    if isinstance(value, list):
        return [_hide_old_values(item, secrets) for item in value]
    if not isinstance(value, dict):
        return value
    hidden = {name: _hide_old_values(item, secrets) for name, item in value.items()}
    if "before" in hidden and "after" in hidden:
        hidden["before"] = _old_value(hidden["before"], hidden["after"], secrets)
    return hidden


def _old_value(before: Json, after: Json, secrets: masks.Secrets) -> Json:
    if before is None or not masks.placeholders(after):
        return before
    if isinstance(before, dict) and isinstance(after, dict):
        # A key that is gone may be the old name of the secret.
        return {
            name: _old_value(item, after.get(name, after), secrets) for name, item in before.items()
        }
    is_hidden = isinstance(before, str) and masks.PLACEHOLDER.fullmatch(before)
    return before if is_hidden else _placeholder(before, secrets)


def _placeholder(value: Json, secrets: masks.Secrets) -> str:
    """The thread does not learn it: an old value such as "none" would be masked everywhere."""
    return f"[masked:{secrets.digest(value)}]"
