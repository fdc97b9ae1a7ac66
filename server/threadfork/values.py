"""Immutable dataclasses that are cheap to define and to make.

`dataclass(frozen=True)` compiles six methods for each class, which slows the server's start, and
sets each field through `object.__setattr__`. Here only `__init__` is compiled, and it
is mypy that forbids an assignment.
"""

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    cls.__doc__ = cls.__doc__ or cls.__name__  # or else one is made, by slow introspection
    made: Any = dataclass(cls, slots=True, repr=False, eq=False)
    key = attrgetter("__class__", *(each.name for each in fields(made) if each.compare))
    made.__eq__ = lambda self, other: type(other) is type(self) and key(self) == key(other)
    made.__hash__ = lambda self: hash(key(self))
    made.__repr__ = _repr
    return made  # type: ignore[no-any-return]


def _repr(value: Any) -> str:
    shown = (f"{each.name}={getattr(value, each.name)!r}" for each in fields(value) if each.repr)
    return f"{type(value).__name__}({', '.join(shown)})"
