"""The description of each field: the string that follows it in its model's source.

Python drops those strings when it compiles a module, so they cost a running server nothing.
"""

import ast
import inspect
from functools import cache
from itertools import pairwise
from types import ModuleType

from threadfork_protocol.base import WireModel


def descriptions_of(model: type[WireModel]) -> dict[str, str]:
    """By the fields' names on the wire. A model may declare a field again to describe it anew."""
    found: dict[str, str] = {}
    for each in reversed(model.__mro__):
        if issubclass(each, WireModel):
            found |= _in_module(inspect.getmodule(each)).get(each.__name__, {})
    fields = model.model_fields
    return {fields[name].alias or name: text for name, text in found.items()}


@cache
def _in_module(module: ModuleType) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.ClassDef):
            for pair in pairwise(node.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found.setdefault(node.name, {})[name] = " ".join(text.split())
    return found
