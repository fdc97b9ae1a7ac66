"""Names for servers' tools that every model API accepts, and that don't collide. Pure."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

from threadfork import jsontext, limits

_INVALID = re.compile(r"[^A-Za-z0-9_-]")
_DIGEST_CHARS = 10
_SERVER_CHARS = 16  # of a name that is too long, so that the tool's own part survives


def tool_names(tools: Sequence[tuple[str, str]]) -> list[str]:
    """One for each distinct (server, tool), whatever their order."""
    written = [f"mcp__{server}__{tool}" for server, tool in tools]
    valid = [_INVALID.sub("_", name) for name in written]
    as_written, as_valid = Counter(written), Counter(valid)
    names = []
    for pair, raw, name in zip(tools, written, valid, strict=True):
        # One that needed no mending keeps its name against those that did.
        rivals = as_written[raw] if raw == name else as_valid[name]
        fits = len(name) <= limits.TOOL_NAME_CHARS
        names.append(name if fits and rivals == 1 else _with_digest(*pair))
    return names


def _with_digest(server: str, tool: str) -> str:
    digest = hashlib.sha256(jsontext.dumps([server, tool])).hexdigest()[:_DIGEST_CHARS]
    stem = _INVALID.sub("_", f"mcp__{server[:_SERVER_CHARS]}__{tool}")
    return f"{stem[: limits.TOOL_NAME_CHARS - _DIGEST_CHARS - 1]}_{digest}"
