"""`view_image`: shows the model a local image."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import anyio

from threadfork import limits
from threadfork.files.access import read_bounded
from threadfork.history.actions import ImageView
from threadfork.history.images import image_from_file
from threadfork.history.parts import Part
from threadfork.refusal import Refusal
from threadfork.tools import specs
from threadfork.tools.bounds import Bounds
from threadfork.tools.file_access import file_access
from threadfork.tools.tool import Arguments, Invocation, Policy, ToolError


class _Path(Arguments):
    path: str


class ViewImage:
    spec = specs.VIEW_IMAGE

    def __init__(self, bounds: Bounds) -> None:
        self._bounds = bounds

    async def run(self, call: Invocation) -> Sequence[Part]:
        path = os.path.join(call.settings.cwd, call.parse(_Path).path)
        real = await anyio.to_thread.run_sync(self._unless_hidden, path, call.policy)
        try:
            read = partial(read_bounded, real, limits.IMAGE_BYTES, is_real=True)
            data = await anyio.to_thread.run_sync(read)
            image = image_from_file(data, path, None)
        except Refusal as refusal:
            raise ToolError(refusal.message) from None
        call.track(ImageView(call.id, path))
        return [image]

    def _unless_hidden(self, path: str, policy: Policy) -> Path:
        """The real path. Raises ToolError if a command could not read it."""
        real = Path(path if "\0" in path else os.path.realpath(path))
        if not file_access(self._bounds, for_writing=False).hides(real):
            return real
        advice = "This thread cannot ask for an escalation; tell the user."
        if policy != "never":
            advice = 'You may ask for an escalation: copy it by a command with "require_escalated".'
        raise ToolError(f"The sandbox hides {path}. {advice}")
