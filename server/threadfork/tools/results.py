"""A tool's result, within the limits."""

from collections.abc import Sequence

from threadfork import limits
from threadfork.history.parts import Part, Text, text_of
from threadfork.tools.clipping import clip


def clip_parts(
    parts: Sequence[Part], most_bytes: int = limits.TOOL_OUTPUT_BYTES
) -> tuple[Part, ...]:
    """Parts that fit are kept as they are, so that a large one is stored only once."""
    others = [part for part in parts if not isinstance(part, Text)]
    text = text_of(parts)
    if len(others) > limits.TOOL_IMAGES:
        text += f"\n[{len(others) - limits.TOOL_IMAGES} more images left out]"
    elif clip(text, most_bytes) == text:
        return tuple(parts)
    return (Text(clip(text, most_bytes)), *others[: limits.TOOL_IMAGES])
