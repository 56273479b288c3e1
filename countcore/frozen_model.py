"""The base class of every model that is saved as JSON or read from a settings file."""

import hashlib
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class FrozenModel(BaseModel):
    """An immutable Pydantic model that rejects unknown fields and non-finite numbers.

    Fields are serialised by alias, and bytes as base64.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        ser_json_bytes="base64",
        val_json_bytes="base64",
        validate_by_name=True,
        serialize_by_alias=True,
    )

    @property
    def id(self) -> str:
        """The content hash. It omits fields at their defaults, so adding a field preserves it."""
        return compute_digest(self.model_dump_json(exclude_defaults=True))

    def replace(self, **changes: Any) -> Self:
        """Return a copy with `changes` applied. Raise TypeError for a name that is not a field.

        Pydantic's own `model_copy` accepts any key, so a misspelt one would change nothing.
        """
        if unknown_names := changes.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown_names)!r}")
        return self.model_copy(update=changes)


def compute_digest(*values: object) -> str:
    """Return 16 hex digits of the SHA-256 hash of `values`, which must have a stable `repr`."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
