"""What `run` and `try` take for a turn: its prompt and piped input, its limits, and a schema."""

import io
import json
import math
import re
import select
import sys
from contextlib import suppress
from pathlib import Path

import click

from threadfork import limits
from threadfork.cli.errors import Failure
from threadfork.cli.options import F
from threadfork.cli.ui.prompts import read_stdin
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import ctrl_c_raises
from threadfork.jsontext import JsonObject
from threadfork_client import TurnLimits

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}


def prompt_argument(command: F) -> F:
    return click.argument("prompt", metavar="PROMPT [-]", nargs=-1, callback=_with_stdin)(command)


def _with_stdin(context: click.Context, _: click.Parameter, words: tuple[str, ...]) -> str:
    """Join the prompt and whatever is piped in. `-` waits for that, however long it takes."""
    if context.resilient_parsing:
        return ""
    waits = words[-1:] == ("-",)
    prompt, *extra = words[: len(words) - waits] or [None]
    if extra:
        raise click.BadParameter("it is one argument, so put it in quotes")
    piped = read_stdin() if waits or _has_input() else ""
    if prompt is None and not (waits or piped):
        raise click.MissingParameter(param_hint="'PROMPT'")
    if not (piped if prompt is None else prompt).strip():
        raise click.BadParameter("it is empty")
    if prompt and piped.strip():
        return f"{prompt}\n\n<stdin>\n{piped}\n</stdin>"
    return prompt or piped


def _has_input() -> bool:
    """Whether standard input can be read. A caller may leave a pipe open, and never write to it."""
    if not sys.stdin or sys.stdin.isatty():
        return False
    with suppress(io.UnsupportedOperation), ctrl_c_raises():  # a stream in memory never blocks
        if not select.select([sys.stdin], [], [], limits.CLI_SILENT_PIPE_SECONDS)[0]:
            screen().warn(
                f"Nothing came on standard input in {limits.CLI_SILENT_PIPE_SECONDS} s, so it is "
                "left out. Put `-` after the prompt to wait for it, or use `</dev/null`."
            )
            return False
    return True


def limit_options(command: F) -> F:
    options = (
        (
            "--timeout",
            "max_seconds",
            "TIME",
            _seconds,
            "Stop after this long, such as 90, 90s or 10m.",
        ),
        ("--max-cost", "max_cost", "USD", _dollars, "Stop once this many dollars are spent."),
        (
            "--max-tokens",
            "max_tokens",
            "N",
            click.IntRange(1),
            "Stop once this many tokens are used.",
        ),
    )
    for flag, name, metavar, kind, about in options:
        command = click.option(flag, name, metavar=metavar, type=kind, help=about)(command)
    return command


def _seconds(given: str) -> float:
    found = re.fullmatch(r"([0-9.]+)([smh]?)", given)
    if not (found and float(found[1])):
        raise ValueError(f"{given!r} is no time such as 90, 90s or 10m")
    return float(found[1]) * _SECONDS[found[2]]


def _dollars(given: str) -> float:
    if not 0 < (amount := float(given.removeprefix("$"))) < math.inf:
        raise ValueError(f"{given!r} is no amount above 0")
    return amount


def turn_limits(
    tokens: int | None, dollars: float | None, seconds: float | None, turns: int = 1
) -> TurnLimits:
    """The limits of each of some turns that run at once, and share the tokens and the dollars."""
    return TurnLimits(
        max_tokens=tokens and max(1, tokens // turns),
        max_cost_usd=dollars and dollars / turns,
        max_seconds=seconds,
    )


def read_schema(_: click.Context, __: click.Parameter, file: Path | None) -> JsonObject | None:
    if file is None:
        return None
    from jsonschema import SchemaError, validators  # slow to load

    try:
        schema = json.loads(file.read_bytes())
        if not isinstance(schema, dict):
            raise SchemaError("it is not an object")
        validators.validator_for(schema).check_schema(schema)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"{file.name} is not JSON: {error}") from None
    except SchemaError as error:
        raise click.BadParameter(f"{file.name} is no JSON Schema: {error.message}") from None
    return schema


def check_answer(answer: str, schema: JsonObject) -> None:
    """Raise Failure unless an answer is JSON that fits a schema. No `$ref` is fetched."""
    from jsonschema import exceptions, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    def refuse(constant: str) -> None:
        raise ValueError(f"it holds {constant}")

    validator = validators.validator_for(schema)(schema, registry=Registry())
    try:
        value = json.loads(answer, parse_constant=refuse)
        if error := exceptions.best_match(validator.iter_errors(value)):
            raise Failure(f"the answer breaks the schema at {error.json_path}: {error.message}")
    except (ValueError, RecursionError) as error:
        raise Failure(f"the answer is not JSON: {error}") from None
    except Unresolvable as error:
        raise Failure(f"the answer cannot be checked: the schema lacks {error.ref}") from None
