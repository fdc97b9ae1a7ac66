"""Checks a request's params against their wire model."""

from typing import TypeVar

from pydantic import ValidationError

from threadfork.refusal import Refusal
from threadfork_protocol.base import WireModel

P = TypeVar("P", bound=WireModel)

_FAULTS_NAMED = 3


def validated(model: type[P], raw_params: object) -> P:
    try:  # Lua writes an empty table as []
        return model.model_validate({} if raw_params in (None, []) else raw_params, by_name=False)
    except ValidationError as error:
        raise Refusal("invalid-params", _describe(error)) from None


def _describe(error: ValidationError) -> str:
    faults = []
    for fault in error.errors(include_url=False, include_input=False)[:_FAULTS_NAMED]:
        # A union adds the name of each alternative to the location, such as `list[str]`.
        path = [str(part) for part in fault["loc"] if "[" not in str(part)]
        problem = "Input should be an object" if fault["type"] == "model_type" else fault["msg"]
        problem = problem.removeprefix("Value error, ")
        faults.append(f"{'.'.join(path) or 'params'}: {problem}")
    return f"Invalid params: {'; '.join(faults)}"
