"""Confines a command to its bounds: by bubblewrap on Linux, and by Seatbelt on macOS."""

from threadfork.tools.sandbox.command import Command, Confiner
from threadfork.tools.sandbox.session import NoSandbox, SandboxSession, working_program

__all__ = ["Command", "Confiner", "NoSandbox", "SandboxSession", "working_program"]
