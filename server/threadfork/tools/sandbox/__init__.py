"""Confines a command to its bounds: by bubblewrap on Linux, and by Seatbelt on macOS."""

from threadfork.tools.sandbox.command import Command, Confiner
from threadfork.tools.sandbox.probe import NoSandbox, find_confiner

__all__ = ["Command", "Confiner", "NoSandbox", "find_confiner"]
