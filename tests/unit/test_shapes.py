from typing import is_typeddict

from threadfork.rpc import shapes
from threadfork_protocol import actions, history, items, threads, turns


def test_each_typed_dict_has_the_fields_of_the_wire_model_of_its_name():
    models = vars(actions) | vars(history) | vars(items) | vars(threads) | vars(turns)
    typed = {
        name: set(each.__annotations__) for name, each in vars(shapes).items() if is_typeddict(each)
    }

    assert "Thread" in typed
    assert typed == {
        name: {field.alias for field in models[name].model_fields.values()} for name in typed
    }
