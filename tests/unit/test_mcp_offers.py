"""What a model is offered of a server's tools: names and schemas."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadfork.config.schema import McpServerConfig
from threadfork.tools.mcp.specs import parameters, tool_names

words = st.lists(st.sampled_from(["a", "_", "__", ".", "é", "x" * 60]), max_size=3).map("".join)


@given(st.lists(st.tuples(words, words), unique=True))
def test_names_are_valid_and_unique_in_any_order(tools):
    names = tool_names(tools)
    assert all(re.fullmatch("mcp__[A-Za-z0-9_-]{1,59}", name) for name in names)
    assert len(set(names)) == len(tools)
    assert tool_names(tools[::-1]) == names[::-1]


def test_a_valid_name_is_kept_against_one_that_was_mended_into_it():
    mended, kept = tool_names([("s", "a.b"), ("s", "a_b")])
    assert (mended[:-10], kept) == ("mcp__s__a_b_", "mcp__s__a_b")


A, B = {"properties": {"a": {}}, "required": ["a"]}, {"properties": {"b": {}}, "required": ["b"]}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": "string", "properties": None, "required": True}, {"properties": {}}),
        (json.loads('{"items":' * 100 + "{}" + "}" * 100), {"properties": {}}),
        ({"anyOf": [A, B]}, {"properties": {"a": {}, "b": {}}}),
        ({"allOf": [A, B]}, {"properties": {"a": {}, "b": {}}, "required": ["a", "b"]}),
        ({"$ref": "#/$defs/A", "$defs": {"A": A}}, A | {"$defs": {"A": A}}),
        (
            {"properties": {"a": {"anyOf": [{"type": "array"}]}}},
            {"properties": {"a": {"anyOf": [{"type": "array", "items": {}}]}}},
        ),
    ],
)
def test_parameters_are_a_plain_object(schema, expected):
    assert parameters(schema) == {"type": "object"} | expected


def test_only_variables_that_hold_credentials_count_as_secret():
    config = McpServerConfig(
        bearer_token_env_var="A",
        env_http_headers={"X-Key": "B"},
        env_vars=["DISPLAY", {"name": "GH_TOKEN"}],
    )
    assert config.secret_variables() == {"A", "B", "GH_TOKEN"}
