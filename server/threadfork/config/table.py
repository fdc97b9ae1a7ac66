"""The base of every table of settings."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Count = Annotated[int, Field(ge=0, lt=2**53)]
Positive = Annotated[int, Field(gt=0, lt=2**53)]


class Table(BaseModel):
    """A TOML table, checked without coercion. `codex_keys.py` deals with the keys that it lacks."""

    # Input stays out of errors and reprs because any value may be a secret.
    model_config = ConfigDict(
        strict=True,
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
        protected_namespaces=(),
    )
