"""Mends a request that a provider has refused, and fits later ones with what was learned.

`refusals.py` says what kind a refusal is. `mended` picks the next thing to change, and `fitted`
makes the request under those changes. When nothing here shortens a request enough, the agent
compacts the thread.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from anyio.to_thread import run_sync

from threadfork import limits
from threadfork.config.providers import vendor_of
from threadfork.history.context import text_bytes
from threadfork.history.items import Image, Reasoning, Text
from threadfork.history.settings import Settings
from threadfork.jsontext import JsonObject
from threadfork.models.catalogue import EFFORTS, nearest_effort
from threadfork.models.fitting import schema_for_claude, schema_in_words
from threadfork.models.model import ModelError, ModelRequest, ToolSpec
from threadfork.models.refusals import window_named
from threadfork.models.trimming import (
    CUT_NOTE,
    Cuts,
    Found,
    cut_down,
    has_images,
    longest_text,
    parts_of,
    trimmed,
)

# Keys of a request that change nothing the user would miss. Some compatible servers refuse them.
DISPENSABLE = (
    "prompt_cache_key",
    "stream_options",
    "parallel_tool_calls",
    "cache_control",
    "include",
    "store",
)
_OUTPUT_KEYS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_ABOUT_OUTPUT = re.compile(r"max_?(completion_|output_?|new_)?tokens|in the (completion|output)")
_ABOUT_SCHEMA = re.compile(r"response_format|json_schema|json_object|output_(config\.)?format")
_UNKNOWN = re.compile(r"unsupported|not support|unavailable|unknown|unrecognized|extra|must be one")
_INNER_KEYS = r"reasoning_content|reasoning_details|(?<=property ')reasoning\b|defer_loading"
_SMALL_SIDE = 1024
_SHORT_OUTPUT = 4096
_LEAST_OUTPUT = 256
_MOST_PERCENT = 80  # of a request: a part this large is the reason why it does not fit


@dataclass(frozen=True, slots=True)
class Mends:
    """The changes that make one model take its requests."""

    refused: frozenset[str] = frozenset()  # keys of the request, and features by a name of ours
    efforts: tuple[str, ...] | None = None
    max_output: int | None = None
    image_side: int | None = None
    cuts: Cuts = field(default_factory=dict)
    is_tight: bool = False  # this one request leaves little room for its answer

    def refusing(self, *names: str) -> "Mends":
        return replace(self, refused=self.refused.union(names))

    def cutting(self, parts: Iterable[Found], kept: int = 0) -> "Mends":
        cuts = {**self.cuts, **{each.place: kept for each in parts}}
        return replace(self, cuts=dict(list(cuts.items())[-limits.CUTS_REMEMBERED :]))


async def fitted(
    request: ModelRequest, mends: Mends, wire_api: str
) -> tuple[ModelRequest, list[str]]:
    """The request as its model can take it, and what to tell the user of that."""
    facts, settings, refused = request.facts, request.settings, mends.refused
    context, notes = request.context, list[str]()
    is_claudes = wire_api == "messages" or "claude" in settings.model
    if mends.cuts or has_images(context):
        sees = facts.vision is not False and "images" not in refused
        context, notes = await run_sync(
            lambda: trimmed(
                request, mends.cuts, sees=sees, is_strict=is_claudes, side=mends.image_side
            )
        )
    if request.may_cut:
        longest = longest_text(facts.window, settings.base_instructions, request.tools)
        if (shorter := cut_down(context, longest)) != list(context):
            context, notes = shorter, [*notes, CUT_NOTE]
    effort = settings.effort
    if "effort with tools" in refused and request.tools and wire_api == "chat":
        effort = None if "effort none" in refused else "none"
        notes.append('reasoning is off, since with tools it needs `wire_api = "responses"`')
    elif effort and (mends.efforts is not None or wire_api != "messages"):
        effort = nearest_effort(effort, facts.efforts if mends.efforts is None else mends.efforts)
        if effort != settings.effort:
            instead = f"`{effort}` was sent" if effort else "none was sent"
            notes.append(f"it does not take the effort `{settings.effort}`, so {instead}")
    settings = replace(settings, effort=effort)
    for name in ("reasoning_summary", "service_tier"):
        if name in refused and getattr(settings, name):
            settings = replace(settings, **{name: None})  # type: ignore[arg-type]
            notes.append(f"the {name.replace('_', ' ')} was left out, since it is refused")
    tools = () if "tools" in refused else _taken(request.tools, refused, notes)
    if request.tools and "tools" in refused:
        notes.append("the tools were left out, since it cannot call any")
    schema = request.output_schema
    if schema is not None and ("json_schema" in refused or vendor_of(settings.model) == "deepseek"):
        context, schema = schema_in_words(context, schema), None
        notes.append("the output schema was asked for in words, since it cannot be enforced")
    elif schema is not None and is_claudes:
        schema = schema_for_claude(schema)
    output = min(filter(None, (facts.max_output, mends.max_output)), default=None)
    sent = replace(
        request,
        settings=settings,
        context=context,
        output_schema=schema,
        wants_json=request.output_schema is not None and "json_object" not in refused,
        tools=tools,
        facts=replace(facts, max_output=output),
        output_room=_SHORT_OUTPUT if mends.is_tight else None,
        refused=refused,
    )
    return sent, list(dict.fromkeys(notes))


def _taken(tools: Sequence[ToolSpec], refused: frozenset[str], notes: list[str]) -> list[ToolSpec]:
    """The tools without those whose schema was refused, which are added to `notes`."""
    taken = []
    for tool in tools:
        if f"tool {tool.name}" in refused:
            notes.append(f"the tool `{tool.name}` was left out, since its schema is refused")
        else:
            taken.append(replace(tool, finds=_taken(tool.finds, refused, notes)))
    return taken


async def mended(mends: Mends, request: ModelRequest, body: JsonObject, error: ModelError) -> Mends:
    """The mends with the next one that may help, or as they are if none is left."""
    parts = [each for each in parts_of(request) if mends.cuts.get(each.place) != 0]
    sees = request.facts.vision is not False and "images" not in mends.refused
    images = [each for each in parts if sees and isinstance(each.part, Image)]
    match error.failure.kind:
        case "context_window":
            output = _output_sent(body)
            if output > _SHORT_OUTPUT and re.search(rf"\b{output}\b", error.words):
                return replace(mends, is_tight=True)  # it counts the room for the answer in
            return _shorter(mends, request, parts, images, error)
        case "no_vision" if images:
            return mends.refusing("images")
        case "image" if images:
            return await run_sync(_with_other_images, mends, images, error.words)
        case "reasoning" if "include" in body and "not supported" in error.words:
            return mends.refusing("include")
        case "reasoning":
            return mends.cutting(each for each in parts if isinstance(each.part, Reasoning))
        case "no_tools" if request.tools:
            return mends.refusing("tools")
        case "tool":
            return mends.refusing(*(f"tool {name}" for name in _tools_named(body, error.words)))
        case "bad_request":
            return _with_other_options(mends, request, body, error.words)
    return mends


def guesses(mends: Mends, request: ModelRequest) -> Iterator[Mends]:
    """The mends to try, each by itself, when a refusal does not say what is wrong."""
    yield mends  # it may have been chance
    for kind in (Reasoning, Image):
        guess = mends.cutting(each for each in parts_of(request) if isinstance(each.part, kind))
        yield from [guess] if guess != mends else []
    yield mends.refusing(*(key for key in DISPENSABLE if key != "store"))


def _tools_named(body: JsonObject, words: str) -> list[str]:
    """The tools of a request that an error names, or gives the place of."""
    names = [tool.get("function", tool)["name"] for tool in body.get("tools", ())]
    places = re.findall(r"declarations\[(\d+)", words) or re.findall(r"tools[.\[](\d+)", words)
    quoted = re.findall(r"['`\"]([\w-]+)['`\"]|(\S{1,64}) functiondeclaration", words)
    named = [name for name in names if name.lower() in map("".join, quoted)]
    return named or [name for at, name in enumerate(names) if str(at) in places]


def _shorter(
    mends: Mends, request: ModelRequest, parts: list[Found], images: list[Found], error: ModelError
) -> Mends:
    """Leave out the oldest images, then cut down the one part that is to blame."""
    if not request.may_cut:
        return mends
    if old := [each for each in images if not each.is_new]:
        return mends.cutting(_older_half(old))
    texts = [
        (mends.cuts.get(each.place) or text_bytes(each.part.text), each)
        for each in parts
        if isinstance(each.part, Text)
    ]
    all_text = sum(size for size, _ in texts)
    is_last_resort = request.is_last_resort()
    in_images = sum(len(each.part.data or "") for each in images if isinstance(each.part, Image))
    if error.failure.http_status == 413 and in_images > all_text:
        is_small = mends.image_side == _SMALL_SIDE
        return mends.cutting(_older_half(images)) if is_small else _with_small_images(mends)
    size, longest = max(texts, key=lambda pair: pair[0], default=(0, None))
    is_to_blame = size * 100 >= all_text * _MOST_PERCENT
    if longest and size > limits.UNCUT_TEXT_BYTES and (is_to_blame or is_last_resort):
        known = min(filter(None, (window_named(error), request.facts.window)), default=size)
        fitting = max(limits.UNCUT_TEXT_BYTES, known * limits.BYTES_PER_TOKEN)
        return mends.cutting([longest], min(size, fitting) // 2)
    return mends.cutting(_older_half(images)) if is_last_resort else mends


def _with_other_images(mends: Mends, images: list[Found], words: str) -> Mends:
    """Scale the images down if their size is refused, or else leave out the likeliest culprits."""
    from threadfork.models.images import is_broken

    if re.search(r"too (many|much)|at most|number of images|up to \d+ images", words):
        return mends.cutting(_older_half(images))
    if re.search(r"large|exceed|dimension|pixel|resolution", words) and not mends.image_side:
        return _with_small_images(mends)
    # An image at a URL has no data, and so counts as broken: the URL may have expired.
    broken = [each for each in images if isinstance(each.part, Image) and is_broken(each.part)]
    types = re.findall(r"image/\w+", words)  # several are a list of those that it takes
    named = [each for each in images if {getattr(each.part, "media_type", "")} == set(types)]
    return mends.cutting(broken or named or [each for each in images if each.is_new] or images)


def _with_small_images(mends: Mends) -> Mends:
    return replace(mends, image_side=_SMALL_SIDE)


def _older_half(images: list[Found]) -> list[Found]:
    return images[: (len(images) + 1) // 2]


def _with_other_options(mends: Mends, request: ModelRequest, body: JsonObject, words: str) -> Mends:
    """Change the option that a refusal names."""
    settings, is_unknown = request.settings, bool(_UNKNOWN.search(words))
    named = {key for key in DISPENSABLE if key in body and _names(words, key)}
    if is_unknown:
        named |= set(re.findall(_INNER_KEYS, words)) - mends.refused
    elif "reasoning_content" in words and re.search(r"missing|passed back", words):
        named.add("calls without reasoning")
    if named:
        return mends.refusing(*named)
    if re.search(r"tools with reasoning", words) and "messages" in body:
        steps = ("effort with tools", "effort none", "chat")
        return mends.refusing(next((step for step in steps if step not in mends.refused), "chat"))
    if (output := _output_sent(body)) and _ABOUT_OUTPUT.search(words):
        numbers = [int(number) for number in re.findall(r"\b\d{4,7}\b", words)]
        if limit := max((each for each in numbers if each < output), default=None):
            return replace(mends, max_output=limit)
        if is_unknown:
            return mends.refusing(*(key for key in _OUTPUT_KEYS if key in body))
        return replace(mends, max_output=max(_LEAST_OUTPUT, output // 4))
    if request.output_schema is not None and _ABOUT_SCHEMA.search(words) and is_unknown:
        is_plain = body.get("response_format") == {"type": "json_object"}
        return mends.refusing("json_object" if is_plain else "json_schema")
    if settings.service_tier and "service_tier" in words:
        return mends.refusing("service_tier")
    if re.search(r"effort|reasoning|thinking", words):
        return _with_other_reasoning(mends, settings, body, words)
    return mends


def _with_other_reasoning(mends: Mends, settings: Settings, body: JsonObject, words: str) -> Mends:
    """Try the efforts that a refusal lists, then no effort, and then no word of reasoning."""
    if "effort with tools" in mends.refused and "effort none" not in mends.refused:
        return mends.refusing("effort none")
    sent = body.get("reasoning") or body.get("output_config") or {}
    effort = body.get("reasoning_effort") or sent.get("effort")
    if "summar" in words and "summary" in sent:
        return mends.refusing("reasoning_summary")
    if settings.effort and mends.efforts != ():
        listed = (each for each in EFFORTS if each != effort and re.search(rf"\b{each}\b", words))
        return replace(mends, efforts=tuple(listed) if mends.efforts is None else ())
    return mends.refusing(*(key for key in ("thinking", "reasoning") if key in body))


def _names(words: str, key: str) -> bool:
    """Whether an error names a key. One that is also a plain word must stand in quotes."""
    return key in words if "_" in key else bool(re.search(rf"(['\"`]|body |: ){key}\b", words))


def _output_sent(body: JsonObject) -> int:
    return next((int(body[key]) for key in _OUTPUT_KEYS if key in body), 0)
