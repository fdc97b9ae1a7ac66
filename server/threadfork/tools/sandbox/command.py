"""A command as it is handed to the system, and what it means to confine one."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Command:
    argv: tuple[str, ...]
    cwd: str
    env: Mapping[str, str] = field(repr=False)
    terminal: str | None = None  # the device that is to become its controlling terminal
    descriptors: tuple[int, ...] = ()  # which the sandbox's program reads and closes
    before_exec: Callable[[], object] | None = None  # runs in the child, so it may take no lock


# The context must stay open for as long as the confined command runs.
Confiner = Callable[[Command], AbstractContextManager[Command]]
