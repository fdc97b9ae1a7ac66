"""`threadfork init` and `models`: find the models that can be used, and save one in the config."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import anyio
import click
from rich.cells import cell_len, set_cell_size

from threadfork.cli.errors import Failure
from threadfork.cli.options import config_source, home_options, json_option
from threadfork.cli.text import one_line
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import (
    can_ask,
    confirm,
    hint,
    note,
    path_for_people,
    pick,
    print_json,
    say,
    table,
    width,
)
from threadfork.refusal import Refusal

if TYPE_CHECKING:  # these are slow, and --help loads this file
    from threadfork.config.schema import Config
    from threadfork.models.discovery import Offer

_NOTHING_FOUND = (
    "no API key is set and no local server lists a model. Set a key such as OPENAI_API_KEY or "
    "ANTHROPIC_API_KEY, start Ollama or LM Studio with a model, or add a [model_providers.ID] "
    "table with a `base_url` to {}"
)


@click.command()
@click.argument("model", metavar="[[PROVIDER:]MODEL]", required=False)
@home_options
def init(model: str | None) -> None:
    """Choose a model, try it, and save it in the config.

    It offers the providers whose key is in the environment, and the local servers that answer.
    With MODEL it asks nothing. No key is saved, and the rest of the config stays as it is.
    """
    anyio.run(set_up, model)
    hint("`threadfork` opens the chat.")


@click.command()
@json_option("an array of the models")
@home_options
def models(as_json: bool) -> None:
    """List the models that you can use.

    Each is named as `init`, `try -m` and the chat's /model take it.
    """
    anyio.run(partial(list_models, as_json=as_json))


async def list_models(in_use: str | None = None, *, as_json: bool = False) -> list[str]:
    """Print each model as `PROVIDER:MODEL`, and return those names."""
    from threadfork.models.discovery import find_offers

    with _as_failure():
        config = config_source().load()
    default = f"{config.default_provider}:{config.model}"
    offers = await find_offers(config)
    found = {f"{each.provider}:{name}": (each, name) for each in offers for name in each.models}
    if as_json:
        print_json(
            [
                {"provider": offer.provider, "model": model, "isDefault": name == default}
                for name, (offer, model) in found.items()
            ]
        )
    elif found:
        marks = {default: "default", in_use: "in use"}
        rows = [(name, offer.found_by, marks.get(name, "")) for name, (offer, _) in found.items()]
        table(("MODEL", "FROM", ""), rows)
    for offer in (each for each in offers if not each.models):
        note(one_line(f"{offer.provider} ({offer.found_by}) lists no models; name one yourself."))
    if not offers:
        note(f"No models: {_NOTHING_FOUND.format(_config_path())}.")
    return list(found)


async def set_up(given: str | None = None) -> None:
    """Ask for a model unless one is given, and save it once it has answered."""
    from threadfork.config import writing
    from threadfork.config.models import providers
    from threadfork.config.providers import split_model
    from threadfork.config.secrecy import looks_secret

    source = config_source()
    with _as_failure():
        config = source.load()
    for warning in config.context.mistyped:
        screen().warn(warning)
    chosen, model = split_model(given, providers(config)) if given else await _choose(config)
    if not model.rpartition(":")[2].strip():
        raise Failure("the model's name is missing; `threadfork models` lists the choices")
    if looks_secret("", model):
        raise Failure("that looks like a key, which belongs in the environment; name a model")
    if not (provider := chosen or config.provider_for(model)):
        raise Failure(f"it is not known who serves `{model}`; say so, as in `ollama:{model}`")
    old, new = f"{config.default_provider}:{config.model}", f"{provider}:{model}"
    if config.model and old != new:
        confirm(one_line(f"Replace {old} with {new}?"), yes=bool(given))
    await _try(config, provider, model)

    # Without `model_provider`, -m goes on choosing the vendor by the model's name.
    values = {"model": model}
    if provider != config.model_copy(update={"model_provider": None}).provider_for(model) or (
        config.model_provider
    ):
        values["model_provider"] = provider
    with _as_failure():
        edits = [writing.Edit((key,), value, merge=False) for key, value in values.items()]
        saved = writing.write(source, edits, None, None).config()
    was = f" It was {old}." if config.model and old != new else ""
    say(one_line(f"Saved {new} as the model in {_config_path()}.{was}"))
    if (saved.default_provider, saved.model) != (provider, model):
        note("A profile, a flag or a managed config chooses another model, and overrides this.")
    elif was and saved.model_context_window:
        note("`model_context_window` now holds for this model. Check that it fits.")


async def _choose(config: "Config") -> tuple[str, str]:
    from threadfork.models.discovery import find_offers

    if not can_ask():
        raise click.UsageError("without a terminal, name one of `threadfork models`")
    offers: dict[str, Offer] = {each.provider: each for each in await find_offers(config)}
    if not offers:
        raise Failure(_NOTHING_FOUND.format(_config_path()))
    note(*_numbered([f"{name} ({each.found_by})" for name, each in offers.items()]))
    offer = offers[pick("Which provider?", list(offers))]
    note(*_numbered(offer.models))
    question = "Which model? Type a number or a name:" if offer.models else "The model's name:"
    return offer.provider, pick(question, offer.models, or_other=True)


async def _try(config: "Config", provider: str, model: str) -> None:
    from threadfork.history.settings import Settings
    from threadfork.models.discovery import try_model
    from threadfork.models.model import ModelError
    from threadfork.threads.authority import check_can_run, default_sandbox

    with _as_failure():
        check_can_run(Settings(model, provider, sandbox=default_sandbox(config, config)), config)
    hint(one_line(f"Trying {model}…"))
    try:
        warning = await try_model(config, provider, model)
    except ModelError as error:
        raise Failure(f"nothing was saved, because {error.failure.message}") from None
    if warning:
        screen().warn(warning)


def _numbered(choices: Sequence[str]) -> list[str]:
    """Number the choices, in columns if they are many."""
    cells = [f"{number:3}  {one_line(each)}" for number, each in enumerate(choices, 1)]
    size = max(map(cell_len, cells), default=0) + 2
    rows = -(-len(cells) // max(1, width() // size)) if len(cells) > 12 else len(cells)
    return [
        "".join(set_cell_size(c, size) for c in cells[row::rows]).rstrip() for row in range(rows)
    ]


def _config_path() -> str:
    return path_for_people(str(config_source().path))


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Failure(refusal.message) from None
