from dataclasses import field, replace

from threadfork.values import frozen


@frozen
class Key:
    name: str
    secret: str = field(default="", repr=False)


@frozen
class Twin:
    name: str
    secret: str = ""


def test_a_value_is_equal_by_its_type_and_fields_and_shows_no_hidden_one():
    key = Key("a", "hunter2")

    assert {key, Key("a", "hunter2")} == {key}
    assert key not in (replace(key, secret=""), Twin("a", "hunter2"), ("a", "hunter2"))
    assert repr(key) == "Key(name='a')"
