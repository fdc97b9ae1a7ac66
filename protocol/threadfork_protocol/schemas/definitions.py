"""The JSON Schema of the wire models, in a form that does not follow pydantic's habits."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import TypeAdapter

from threadfork_protocol.base import JsonObject, WireModel
from threadfork_protocol.schemas.descriptions import descriptions_of

_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_CHOICES = {"anyOf", "oneOf", "enum"}
_SINGLES = ("items", "additionalProperties", "propertyNames")
_FIRST = ("description", "$ref", "type", "const", "enum", "properties", "required")


def reference(name: str) -> JsonObject:
    return {"$ref": f"#/$defs/{name}"}


def referent(schema: JsonObject) -> str:
    return str(schema["$ref"]).rpartition("/")[2]


def definitions_of(models: Iterable[type[WireModel]]) -> dict[str, JsonObject]:
    """These models and all that they refer to, by name."""
    roots = {model.__name__: model for model in models}
    aliases = dict(_aliases())
    schemas, shared = TypeAdapter.json_schemas(
        [(name, "validation", TypeAdapter(each)) for name, each in (aliases | roots).items()]
    )
    raw: dict[str, JsonObject] = shared["$defs"]
    if clashes := sorted(name for name in raw if "__" in name):
        raise ValueError(f"wire models must have different names: {', '.join(clashes)}")
    for definition in list(raw.values()):
        _require_tags(definition, raw)
    for model in _models_in(roots.values()):
        for name, text in descriptions_of(model).items():
            raw[model.__name__]["properties"][name]["description"] = text

    named = {name: _rewrite(schemas[name, "validation"], _plain) for name in aliases}
    # Names are matched by shape, so an alias of a plain string would rename every string.
    named = {name: each for name, each in named.items() if each.keys() & _CHOICES}
    use_names = partial(_use_names, named)
    found = {name: _rewrite(_rewrite(raw[name], _plain), use_names) for name in raw}
    for name, schema in named.items():
        others = {other: each for other, each in named.items() if each != schema}
        found.setdefault(name, _rewrite(schema, partial(_use_names, others)))
    return {name: found[name] for name in sorted(_reachable(roots, found))}


def _models_in(annotations: Iterable[Any]) -> Iterator[type[WireModel]]:
    """The models that these types name, at any depth."""
    seen, pending = set(), list(annotations)
    while pending:
        each = pending.pop()
        pending += get_args(each)
        if isinstance(each, type) and issubclass(each, WireModel) and each not in seen:
            seen.add(each)
            pending += (field.annotation for field in each.model_fields.values())
            yield each


def _aliases() -> Iterator[tuple[str, Any]]:
    """Unions and literals with a name, such as `ThreadItem`. pydantic never sees the name."""
    package = WireModel.__module__.partition(".")[0]
    for module in sorted(name for name in sys.modules if name.rpartition(".")[0] == package):
        for name, value in vars(sys.modules[module]).items():
            if name[0].isupper() and get_origin(value) in (Annotated, Literal, Union, UnionType):
                yield name, value


def _require_tags(definition: JsonObject, raw: dict[str, JsonObject]) -> None:
    """A tag has a default for the sake of Python's callers, but the wire must carry it."""
    if "const" in definition.get("properties", {}).get("type", {}):
        _require(definition, "type")
    for schema in _within(definition):
        if discriminator := schema.get("discriminator"):
            for member in schema["oneOf"]:
                if "$ref" in member:
                    _require(raw[referent(member)], discriminator["propertyName"])


def _require(definition: JsonObject, tag: str) -> None:
    definition["properties"][tag].pop("default", None)
    required = {tag, *definition.get("required", ())}
    definition["required"] = [name for name in definition["properties"] if name in required]


def _plain(schema: JsonObject) -> JsonObject:
    """Without what constrains nothing, and with the keywords in a fixed order."""
    dropped = {"title", "discriminator"}
    if schema.get("default") is None:
        dropped.add("default")
    if schema.get("additionalProperties") is True and "properties" not in schema:
        dropped.add("additionalProperties")
    order = [*(key for key in _FIRST if key in schema), *sorted(schema.keys() - set(_FIRST))]
    return {key: schema[key] for key in order if key not in dropped}


def _use_names(named: dict[str, JsonObject], schema: JsonObject) -> JsonObject:
    notes = {key: schema[key] for key in ("description", "default") if key in schema}
    for name, alias in named.items():
        if schema == alias | notes:
            return _plain(reference(name) | notes)
        # Python flattens `Alias | None` into one union.
        members, choices = alias.get("anyOf"), schema.get("anyOf", ())
        if members and len(members) < len(choices) and all(each in choices for each in members):
            rest = [choice for choice in choices if choice not in members]
            schema = schema | {"anyOf": [reference(name), *rest]}
    return schema


def _rewrite(schema: JsonObject, change: Callable[[JsonObject], JsonObject]) -> JsonObject:
    """Change a schema, and then each one inside what it has become."""
    schema = dict(change(schema))
    for key, value in schema.items():
        if key == "properties":
            schema[key] = {name: _rewrite(each, change) for name, each in value.items()}
        elif key in _LISTS:
            schema[key] = [_rewrite(each, change) for each in value]
        elif key in _SINGLES and isinstance(value, dict):
            schema[key] = _rewrite(value, change)
    return schema


def _within(schema: JsonObject) -> list[JsonObject]:
    seen = []

    def note(each: JsonObject) -> JsonObject:
        seen.append(each)
        return each

    _rewrite(schema, note)
    return seen


def _reachable(roots: Iterable[str], definitions: dict[str, JsonObject]) -> set[str]:
    reached, pending = set(), list(roots)
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            pending += [referent(each) for each in _within(definitions[name]) if "$ref" in each]
    return reached
