"""What the model is told of `apply_patch`. The rest is loaded when it is first called."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from threadfork.history.parts import Part
from threadfork.providers.model import ToolSpec
from threadfork.tools.bounds import Bounds
from threadfork.tools.tool import Invocation, Tool

if TYPE_CHECKING:
    from threadfork.tools.patch.applying import Patcher

_DESCRIPTION = """\
Create, edit, move and delete files. Either the whole patch is applied or none of it. Example:

*** Begin Patch
*** Add File: docs/tax.md
+Each line of a new file starts with a plus.
*** Update File: shop/cart.py
*** Move to: shop/basket.py
@@ def total(items):
     net = sum(item.price for item in items)
-    return net
+    return net * (1 + TAX)
*** Delete File: shop/old.py
*** End Patch

- Paths are relative to the working directory. Missing folders are made.
- `*** Move to:` is optional, and needs no hunk. To overwrite a file, delete it, then add it.
- An update holds hunks in the file's order. Each opens with `@@`, and takes no line numbers. In \
a hunk, start a line with a space to keep it, `-` to remove it and `+` to add it.
- Copy about three unchanged lines on each side of a change. If they occur more than once, put an \
earlier line of the file, such as the function's first, after `@@`; several `@@` lines narrow it \
further.
- A hunk with only `+` lines goes after its `@@` line's text, or at the file's end if it has none.
- Follow a hunk with the line `*** End of File` if it must match the file's last lines."""


def patch_tool(bounds: Bounds) -> Tool:
    """Make one for each turn: it keeps the turn's diff."""
    return _ApplyPatch(bounds)


class _ApplyPatch:
    spec = ToolSpec(
        "apply_patch",
        _DESCRIPTION,
        {
            "type": "object",
            "properties": {"input": {"type": "string", "description": "The whole patch."}},
            "required": ["input"],
        },
    )

    def __init__(self, bounds: Bounds) -> None:
        self._bounds = bounds
        self._patcher: Patcher | None = None

    async def run(self, call: Invocation) -> Sequence[Part]:
        from threadfork.tools.patch.applying import Patcher

        self._patcher = self._patcher or Patcher(self._bounds)
        return await self._patcher.run(call)
