"""Interlock's API for agent authors. It needs no Django, and every submodule is internal."""

from interlock.sdk.declarations import DidNotHappen, EffectCall, Happened, OutcomeUnknown
from interlock.sdk.decorator import effect, idempotency_key

__all__ = ["DidNotHappen", "EffectCall", "Happened", "OutcomeUnknown", "effect", "idempotency_key"]
