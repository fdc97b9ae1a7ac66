"""The properties of `tests/fuzz`, on sound inputs that are cut, spliced and shuffled."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.properties import PROPERTIES
from tests.fuzz.samples import SAMPLES, TOKENS

places = st.integers(0, 9999)
insertions = st.lists(st.sampled_from(TOKENS) | st.binary(max_size=4), max_size=3).map(b"".join)
splices = st.lists(st.tuples(places, st.sampled_from([0, 0, 1, 8, 9999]), insertions), max_size=3)
line_edits = st.lists(st.tuples(places, places, st.booleans()), max_size=2)


def mutated(data, line_edits, splices):
    lines = data.splitlines(keepends=True)
    for source, destination, copies in line_edits:
        if copies:
            lines.insert(destination % len(lines), lines[source % len(lines)])
        elif len(lines) > 1:
            del lines[source % len(lines)]
    data = b"".join(lines)
    for place, length, insertion in splices:
        start = place % (len(data) + 1)
        data = data[:start] + insertion + data[start + length :]
    return data


@pytest.mark.parametrize("name", PROPERTIES)
def test_a_parser_keeps_its_properties_on_any_input(name):
    @settings(max_examples=100)
    @given(st.builds(mutated, st.sampled_from(SAMPLES[name]), line_edits, splices))
    def check(data):
        PROPERTIES[name](data)

    check()
