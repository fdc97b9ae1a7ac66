"""`view_image`: shows the model a local image."""

import os
from collections.abc import Sequence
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
from threadfork.tools.tool import Arguments, Invocation, ToolError


class _Path(Arguments):
    path: str


class ViewImage:
    spec = specs.VIEW_IMAGE

    def __init__(self, bounds: Bounds) -> None:
        self._bounds = bounds

    async def run(self, call: Invocation) -> Sequence[Part]:
        path = os.path.join(call.settings.cwd, call.parse(_Path).path)
        if self._bounds.hides(path):
            raise ToolError(f"{path} belongs to the server, and the sandbox hides it.")
        try:
            data = await anyio.to_thread.run_sync(read_bounded, Path(path), limits.IMAGE_BYTES)
            image = image_from_file(data, path, None)
        except Refusal as refusal:
            raise ToolError(refusal.message) from None
        call.track(ImageView(call.id, path))
        return [image]
