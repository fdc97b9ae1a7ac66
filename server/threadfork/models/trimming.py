"""Leaves out of a request, or cuts down, what a model cannot take. The history is not changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from threadfork import jsontext, limits
from threadfork.history.context import text_bytes
from threadfork.history.items import Entry, Image, Message, Part, Reasoning, Text, ToolCall
from threadfork.models.model import ModelRequest, ToolSpec

CUT_NOTE = "the middle of a message or a tool result was left out, since it is too long"

Place = tuple[str, int, int, int]
"""Names one part of a context: its family, its entry, its position there, and its hash."""

Cuts = Mapping[Place, int]
"""The bytes that are kept of some parts. An image or a thought that is listed is left out."""


@dataclass(frozen=True, slots=True)
class Found:
    """A part of a request's context."""

    place: Place
    part: Part | Reasoning
    is_new: bool  # the model has yet to answer it


def parts_of(request: ModelRequest) -> Iterator[Found]:
    context = request.context
    answered = max((at for at, entry in enumerate(context) if is_models(entry)), default=-1)
    for at, entry in enumerate(context):
        parts = (entry,) if isinstance(entry, Reasoning) else getattr(entry, "parts", ())
        for position, part in enumerate(parts):
            yield Found((request.cache_key, at, position, _hash(part)), part, at > answered)


def fixed_bytes(instructions: str, tools: Sequence[ToolSpec]) -> int:
    """The size of what a request holds besides its context."""
    specs = [
        {"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools
    ]
    return text_bytes(instructions) + len(jsontext.dumps(specs))


def longest_text(window: int | None, instructions: str, tools: Sequence[ToolSpec]) -> int | None:
    """The bytes past which one text would leave no room in the window for anything else."""
    if window is None:
        return None
    room = window * limits.BYTES_PER_TOKEN - fixed_bytes(instructions, tools)
    return max(limits.UNCUT_TEXT_BYTES, room * limits.ONE_TEXT_PERCENT // 100)


def cut_down(context: Sequence[Entry], longest: int | None) -> list[Entry]:
    """The context with each text that is past `longest` bytes cut to half of that."""
    entries = list(context)
    for at, entry in enumerate(entries if longest else ()):
        for position, part in enumerate(getattr(entry, "parts", ())):
            if longest and _is_longer(part, longest):
                entries[at] = _with_part(entries[at], position, _cut(part, longest // 2))
    return entries


def has_images(context: Sequence[Entry]) -> bool:
    return any(type(part) is Image for entry in context for part in getattr(entry, "parts", ()))


def trimmed(
    request: ModelRequest, cuts: Cuts, *, sees: bool, is_strict: bool, side: int | None
) -> tuple[list[Entry], list[str]]:
    """The context to send, and what to tell the user of it. Blocks while it scales images.

    `is_strict` asks for Anthropic's limits on images, which are the lowest.
    """
    found, context, notes = list(parts_of(request)), list(request.context), []
    count = sum(isinstance(each.part, Image) and each.place not in cuts for each in found)
    is_crowded = is_strict and count > limits.MESSAGES_FEW_IMAGES
    side = side or (limits.IMAGE_SCALED_SIDE if is_crowded else limits.IMAGE_SIDE)
    chars = limits.MESSAGES_IMAGE_CHARS if is_strict else limits.IMAGE_BYTES
    for each in found:
        _, at, position, _ = each.place
        new: Part | None = None
        match part := each.part:
            case Reasoning() if each.place in cuts:
                context[at] = replace(part, opaque=None)
                notes.append("earlier reasoning was left out, since the provider cannot read it")
            case Text() if each.place in cuts:
                new = _cut(part, cuts[each.place])
                notes.append(CUT_NOTE)
            case Image() if not sees:
                new = Text("[left out: an image, which this model cannot see]")
                notes.append("images were left out, since this model cannot see")
            case Image() if each.place in cuts:
                new = Text("[left out: an image that the provider did not take]")
                notes.append("images that the provider did not take were left out")
            case Image(data=str()):
                from threadfork.models.images import within

                if (new := within(part, side, chars)) is None:
                    new = Text("[left out: an image that is too large for this model]")
                    notes.append("an image that is too large to scale down was left out")
                elif new is not part:
                    notes.append("a large image was scaled down")
        if new:
            context[at] = _with_part(context[at], position, new)
    return [e for e in context if not isinstance(e, Reasoning) or e.opaque], notes


def is_models(entry: Entry) -> bool:
    """Whether an entry is the model's own: an answer or a call."""
    return isinstance(entry, ToolCall) or (isinstance(entry, Message) and entry.role == "assistant")


def _hash(part: Part | Reasoning) -> int:
    if isinstance(part, Reasoning):
        return hash(part.opaque)
    return (
        hash(part.data or part.url) if isinstance(part, Image) else hash(getattr(part, "text", ""))
    )


def _is_longer(part: Part, longest: int) -> bool:
    return type(part) is Text and len(part.text) * 4 > longest and text_bytes(part.text) > longest


def _cut(part: Text, kept: int) -> Text:
    data = part.text.encode(errors="replace")
    if len(data) <= kept:
        return part
    head, tail = (end.decode(errors="ignore") for end in (data[: kept // 2], data[-kept // 2 :]))
    return Text(f"{head}\n[left out: {len(data) - kept} bytes, too many for this model]\n{tail}")


def _with_part(entry: Entry, position: int, part: Part) -> Entry:
    if isinstance(entry, ToolCall | Reasoning):
        return entry
    return replace(entry, parts=(*entry.parts[:position], part, *entry.parts[position + 1 :]))
