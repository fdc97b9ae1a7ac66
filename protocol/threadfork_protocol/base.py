"""What all wire models share: camelCase on the wire, snake_case in Python."""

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
    limit: Annotated[int, Field(ge=0)] | None = None


JsonObject = dict[str, Any]
SortDirection = Literal["asc", "desc"]
