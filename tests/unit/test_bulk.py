import json

import pytest

from threadfork import limits
from threadfork.rpc.envelope import Bulk, wire_json


@pytest.mark.parametrize("count", [0, 1, limits.BULK_BATCH, 2 * limits.BULK_BATCH + 1])
def test_a_list_that_is_encoded_in_batches_is_the_same_line(count):
    def shape(number):
        return {"text": f"{number}\0\n\u2028"}

    line = Bulk(range(count), shape).fill(wire_json({"a": "\0", "data": Bulk.PLACE, "z": 1}))

    assert json.loads(line) == {"a": "\0", "data": list(map(shape, range(count))), "z": 1}
    assert len(line.decode().splitlines()) == 1
