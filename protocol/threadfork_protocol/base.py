"""What all wire models share: camelCase on the wire, snake_case in Python.

The string after each field of a model is its description in the schemas.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel


class WireModel(BaseModel):
    """Unknown fields are ignored, and nothing is coerced: `"1"` is not a number."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        defer_build=True,
        hide_input_in_errors=True,
        protected_namespaces=(),
        serialize_by_alias=True,
        strict=True,
        validate_by_name=True,
    )


class Empty(WireModel):
    """An object with no fields."""


class PageParams(WireModel):
    cursor: str | None = None
    """The `nextCursor` of the page before. Leave it out for the first page."""
    limit: Annotated[int, Field(ge=0)] | None = None
    """The most rows in the page, up to 1,000. By default, lists of threads and of checkpoints give
    25, and the others give all."""


JsonObject = dict[str, Any]
SortDirection = Literal["asc", "desc"]
