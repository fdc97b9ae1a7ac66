"""What `run` and `try` take for a turn: its prompt and piped input, its limits, and a schema."""

import io
import json
import math
import re
import select
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from threadfork import limits
from threadfork.cli.errors import Failure
from threadfork.cli.options import F
from threadfork.cli.ui.prompts import read_stdin
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import ctrl_c_raises, note
from threadfork.jsontext import JsonObject
from threadfork_client import TurnLimits

_PROMPT = "'PROMPT'"


def prompt_argument(command: F) -> F:
    return click.argument("prompt", metavar="PROMPT [-]", nargs=-1, callback=_with_stdin)(command)


def _with_stdin(context: click.Context, _: click.Parameter, words: tuple[str, ...]) -> str:
    return "" if context.resilient_parsing else read_prompt(words)


def read_prompt(words: tuple[str, ...]) -> str:
    """Join the prompt and whatever is piped in. `-` waits for that, however long it takes."""
    waits = words[-1:] == ("-",)
    prompt, *extra = words[: len(words) - waits] or [None]
    if extra:
        raise click.BadParameter("it is one argument, so put it in quotes", param_hint=_PROMPT)
    piped = read_stdin() if waits else _read_unasked() if _has_input() else ""
    if prompt is None and not (waits or piped):
        raise click.MissingParameter(param_hint=_PROMPT)
    if not (piped if prompt is None else prompt).strip():
        raise click.BadParameter("it is empty", param_hint=_PROMPT)
    if prompt and piped.strip():
        return f"{prompt}\n\n<stdin>\n{piped}\n</stdin>"
    return prompt or piped


def _has_input() -> bool:
    """Whether standard input can be read. A caller may leave a pipe open, and never write to it."""
    if sys.stdin.isatty():
        return False
    with suppress(io.UnsupportedOperation), ctrl_c_raises():  # a stream in memory never blocks
        if not select.select([sys.stdin], [], [], limits.CLI_SILENT_PIPE_SECONDS)[0]:
            screen().warn(
                f"Nothing came on standard input in {limits.CLI_SILENT_PIPE_SECONDS} s, so it is "
                "left out. Put `-` after the prompt to wait for it, or use `</dev/null`."
            )
            return False
    return True


def _read_unasked() -> str:
    """Read standard input to its end, and say so if that is slow to come, as from `tail -f`."""
    waiting = "Waiting for the end of standard input. `</dev/null` leaves it out."
    timer = threading.Timer(limits.CLI_SILENT_PIPE_SECONDS, note, [waiting])
    timer.start()
    try:
        return read_stdin()
    finally:
        timer.cancel()


def limit_options(command: F) -> F:
    for flag, name, metavar, kind, about in (
        ("--timeout", "max_seconds", "TIME", as_seconds, "after this long, such as 90, 90s or 10m"),
        ("--max-cost", "max_cost", "USD", _dollars, "once this many dollars are spent"),
        ("--max-tokens", "max_tokens", "N", _tokens, "once this many tokens are used"),
    ):
        option = click.option(flag, name, metavar=metavar, type=kind, help=f"Stop {about}.")
        command = option(command)
    return command


def _amount(given: str, units: Mapping[str, int], wanted: str) -> float:
    """A number above 0, times the unit that may follow it."""
    found = re.fullmatch(rf"(\d{{1,12}}(?:\.\d*)?|\.\d+)({'|'.join(units)})?", given.lower())
    if not (found and float(found[1])):
        raise ValueError(f"{given!r} is no {wanted}")
    return float(found[1]) * units.get(found[2], 1)


def as_seconds(given: str) -> float:
    return _amount(given, {"s": 1, "m": 60, "h": 3600}, "time such as 90, 90s or 10m")


def _dollars(given: str) -> float:
    return _amount(given.removeprefix("$"), {}, "amount such as 5 or 0.25")


def _tokens(given: str) -> int:
    return max(1, round(_amount(given, {"k": 10**3, "m": 10**6}, "count such as 50000 or 50k")))


def turn_limits(tokens: int | None, dollars: float | None, seconds: float | None) -> TurnLimits:
    return TurnLimits(max_tokens=tokens, max_cost_usd=dollars, max_seconds=seconds)


def schema_option(about: str) -> Callable[[F], F]:
    kind = click.Path(exists=True, dir_okay=False, path_type=Path)
    return click.option(
        "--output-schema", "schema", metavar="FILE", type=kind, callback=read_schema, help=about
    )


def read_schema(_: click.Context, __: click.Parameter, file: Path | None) -> JsonObject | None:
    if file is None:
        return None
    from jsonschema import SchemaError, validators  # slow to load

    try:
        schema = _parsed(file.read_bytes())
        if not isinstance(schema, dict):
            raise SchemaError("it is not an object")
        if not isinstance(schema.get("$schema", ""), str):
            raise SchemaError("its `$schema` is not a string")
        if "type" not in schema and (wrapped := schema.keys() & {"schema", "json_schema"}):
            raise SchemaError(f"any answer would fit it. Give only what is in its `{min(wrapped)}`")
        validators.validator_for(schema).check_schema(schema)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"{file.name} is not JSON: {error}") from None
    except SchemaError as error:
        raise click.BadParameter(f"{file.name} is no JSON Schema: {error.message}") from None
    return schema


def _parsed(text: str | bytes) -> Any:
    """Parse JSON that can be written as JSON again, so with no NaN and no infinity."""

    def finite(number: str) -> float:
        if not math.isfinite(value := float(number)):
            raise ValueError(f"it holds {number}")
        return value

    return json.loads(text, parse_constant=finite, parse_float=finite)


def check_answer(answer: str, schema: JsonObject) -> None:
    """Raise Failure unless an answer is JSON that fits a schema. No `$ref` is fetched."""
    from jsonschema import exceptions, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    validator = validators.validator_for(schema)(schema, registry=Registry())
    try:
        value = _parsed(answer)
    except (ValueError, RecursionError) as error:
        raise Failure(f"the answer is not JSON: {error}") from None
    try:
        breach = exceptions.best_match(validator.iter_errors(value))
    except Unresolvable as error:
        raise Failure(f"the answer cannot be checked: the schema lacks {error.ref}") from None
    except (RecursionError, OverflowError) as error:
        raise Failure(f"the answer cannot be checked against the schema: {error}") from None
    if breach:
        raise Failure(f"the answer breaks the schema at {breach.json_path}: {breach.message}")
