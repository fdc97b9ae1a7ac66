"""JSON under a limit on memory, where it is encoded in pieces."""

import resource

import orjson
import pytest

from threadfork import jsontext
from threadfork.history.items import Text

LONG = 'a"\\\n\0é😀' * 10_000


@pytest.mark.parametrize(
    "value",
    [
        {"": [], "a": {}, "b": (1, -2.5e30, None, True, "")},
        {LONG: [LONG, Text(LONG)]},
        [LONG + "\ud800", "\ud83d\ude00" * 20_000],
        {"raw": orjson.Fragment(b"[1]")},
    ],
    ids=["plain", "long", "surrogates", "fragment"],
)
def test_a_limit_on_memory_changes_no_byte(value):
    expected, before = jsontext.dumps(value), resource.getrlimit(resource.RLIMIT_AS)
    most = 2**60 if before[0] == resource.RLIM_INFINITY else before[0]
    resource.setrlimit(resource.RLIMIT_AS, (most, before[1]))
    try:
        assert jsontext.dumps(value) == expected
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
