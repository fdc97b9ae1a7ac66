"""Puts the model's questions, and the forms of MCP servers, to the user."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress

from threadfork.cli.text import one_line
from threadfork.cli.ui.prompts import asking, typed_answer
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import can_ask, clip, paint
from threadfork.cli.ui.transcript import lines_of
from threadfork.jsontext import JsonObject
from threadfork_client import Elicitation, Question

_YES_OR_NO = {"yes": True, "no": False}


async def ask_question(question: Question) -> str | None:
    if not can_ask():
        _warn_unasked("The agent", question.text)
        return None
    labels = list(question.options)
    rows = (": ".join(filter(None, option)) for option in question.options.items())
    numbered = [f"{number}. {one_line(row)}" for number, row in enumerate(rows, 1)]
    async with (
        screen().one_question,
        asking("The agent asks:", [*lines_of(question.text), *numbered]),
    ):
        typed = await typed_answer("A number, or your own answer: " if labels else "Answer: ")
    return {str(number): label for number, label in enumerate(labels, 1)}.get(typed, typed) or None


async def ask_elicitation(asked: Elicitation) -> JsonObject | bool:
    who = f"The MCP server `{one_line(asked.server)}`"
    if not can_ask():
        _warn_unasked(who, asked.message)
        return False
    fields = (asked.schema or {}).get("properties") or {}
    page = [paint(one_line(asked.url), "bold")] if asked.url else []
    offer = "Will you visit that page?" if asked.url else "Answer it?" if fields else "Agree?"
    async with screen().one_question, asking(f"{who} asks:", [*lines_of(asked.message), *page]):
        if (await typed_answer(f"{offer} [y]es, [N]o: ")).lower() not in ("y", "yes"):
            return False
        required = (asked.schema or {}).get("required") or ()
        values = {name: await _field(name, each, name in required) for name, each in fields.items()}
    if any(values.get(name) is None for name in required):
        screen().warn("A required field was left empty, so the form is declined.")
        return False
    return bool(asked.url) or {name: value for name, value in values.items() if value is not None}


def _warn_unasked(who: str, text: str) -> None:
    screen().warn(f"{who} asked `{clip(text, 300)}`, but there is no terminal to answer on.")


async def _field(name: str, schema: JsonObject, is_required: bool) -> object:
    """Ask until the answer fits the field. An empty one gives its default, or None."""
    choices = _choices(schema)
    notes = [schema.get("description"), "/".join(choices), None if is_required else "optional"]
    notes += ["commas between"] * (schema.get("type") == "array")
    notes += [f"default {schema['default']}"] if "default" in schema else []
    about = "; ".join(map(str, filter(None, notes)))
    label = one_line(f"{schema.get('title') or name}{f' ({about})' if about else ''}")
    while typed := await typed_answer(f"{label}: "):
        with suppress(ValueError, LookupError):
            return _value(typed, schema.get("type"), choices)
    return schema.get("default")


def _choices(schema: JsonObject) -> Mapping[str, object]:
    """The values that a field allows, by what the user types. Empty if it is open."""
    if schema.get("type") == "boolean":
        return _YES_OR_NO
    own = schema.get("items") or schema
    titled = [each["const"] for each in own.get("oneOf") or own.get("anyOf") or ()]
    return {str(value): value for value in own.get("enum") or titled}


def _value(typed: str, kind: object, choices: Mapping[str, object]) -> object:
    if kind == "array":
        return [_value(each, "string", choices) for each in re.split(r"\s*,\s*", typed)]
    if choices:
        return choices[{"y": "yes", "n": "no"}.get(typed, typed) if kind == "boolean" else typed]
    if kind == "integer":
        return int(typed)
    if kind == "number" and not math.isfinite(float(typed)):
        raise ValueError
    return float(typed) if kind == "number" else typed
