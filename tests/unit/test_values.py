from dataclasses import field, replace

import pytest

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


def test_a_value_takes_its_fields_by_place_by_name_or_by_default():
    @frozen
    class Basket:
        owner: str
        things: list = field(default_factory=list)

    assert Key(secret="s", name="a") == Key("a", "s")
    assert (Key("a").name, Key("a").secret, Basket("a").things) == ("a", "", [])
    assert Basket("a").things is not Basket("a").things
    with pytest.raises(TypeError, match=r"Key.__init__\(\) missing .* 'name'"):
        Key()
