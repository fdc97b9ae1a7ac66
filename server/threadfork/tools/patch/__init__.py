"""`apply_patch`: edits to files, all or nothing, within the bounds that commands have."""

from threadfork.tools.patch.tool import patch_tool

__all__ = ["patch_tool"]
