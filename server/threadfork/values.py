"""Immutable dataclasses that are cheap to define and to make.

`dataclass(frozen=True)` compiles six methods for each class, which slows the server's start, and
sets each field through `object.__setattr__`. Here classes share one compiled `__init__` for each
number of fields, and it is mypy that forbids an assignment.
"""

from collections.abc import Callable
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import cache
from operator import attrgetter
from types import CodeType, FunctionType
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    cls.__doc__ = cls.__doc__ or cls.__name__  # or else one is made, by slow introspection
    specs = (each for each in vars(cls).values() if isinstance(each, Field))
    has_factory = any(each.default_factory is not MISSING for each in specs)
    made: Any = dataclass(cls, slots=True, init=has_factory, repr=False, eq=False)
    if not has_factory:
        made.__init__ = _init(made)
    key = attrgetter("__class__", *(each.name for each in fields(made) if each.compare))
    made.__eq__ = lambda self, other: type(other) is type(self) and key(self) == key(other)
    made.__hash__ = lambda self: hash(key(self))
    made.__repr__ = _repr
    return made  # type: ignore[no-any-return]


def dict_maker(cls: type) -> Callable[[Any], dict[str, Any]]:
    """What gives a dataclass's own fields, with their values as they are."""
    pairs = ", ".join(f"{each.name!r}: value.{each.name}" for each in fields(cls))
    return FunctionType(_compiled(f"def as_dict(value): return {{{pairs}}}"), {})


def _init(cls: Any) -> FunctionType:
    names = tuple(each.name for each in fields(cls))
    code = _init_code(len(names)).replace(co_varnames=("self", *names), co_names=names)
    defaults = tuple(each.default for each in fields(cls) if each.default is not MISSING)
    init = FunctionType(code, {}, argdefs=defaults)
    init.__qualname__ = f"{cls.__qualname__}.__init__"
    return init


@cache
def _init_code(count: int) -> CodeType:
    names = [f"field{number}" for number in range(count)]
    body = "; ".join(f"self.{name} = {name}" for name in names) or "pass"
    return _compiled(f"def __init__(self, {', '.join(names)}): {body}")


def _compiled(function: str) -> CodeType:
    module = compile(function, __name__, "exec")
    return next(each for each in module.co_consts if isinstance(each, CodeType))


def _repr(value: Any) -> str:
    shown = (f"{each.name}={getattr(value, each.name)!r}" for each in fields(value) if each.repr)
    return f"{type(value).__name__}({', '.join(shown)})"
