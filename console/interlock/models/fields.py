import json
import uuid
from typing import TYPE_CHECKING, Any

from django.db import models
from django.db.models.functions import Now

from interlock.protocol.pieces import Reference
from interlock.protocol.values import Json, storable

if TYPE_CHECKING:
    _AnyField = models.Field[Any, Any]
    _TextField = models.TextField[str, str]
else:
    _AnyField = models.Field
    _TextField = models.TextField


class ExactJson(_AnyField):
    """JSON kept as text. `jsonb` refuses NUL and lone surrogates, and reorders keys."""

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Json) -> str:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)

    def from_db_value(self, value: str | None, *_: object) -> Json:
        try:
            return None if value is None else json.loads(value)
        except (ValueError, RecursionError):
            # Only a change from outside does this, and `audit verify` must get to name the row.
            return {"unreadable": value}


class LargeJson(ExactJson):
    """JSON, or a reference to it, which `runs/large_values.py` makes and follows."""

    def get_prep_value(self, value: Json | Reference) -> str:
        if isinstance(value, Reference):
            return f"@{value.digest.hex()}"
        return super().get_prep_value(value)

    def from_db_value(self, value: str | None, *_: object) -> Json | Reference:
        if value and value.startswith("@"):
            return Reference(bytes.fromhex(value[1:]))
        return super().from_db_value(value)


class AnyText(_TextField):
    """Text from a model or a tool, with the characters that Postgres refuses escaped."""

    def get_prep_value(self, value: Any) -> Any:
        return storable(value) if isinstance(value, str) else value


class Record(models.Model):
    """Times come from the database, so rows of different machines sort in their true order."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        abstract = True
