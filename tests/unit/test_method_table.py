from threadfork.rpc import handlers  # noqa: F401
from threadfork.rpc.dispatch import HANDLERS
from threadfork_protocol import methods


def test_the_server_serves_exactly_the_methods_in_the_table():
    assert HANDLERS.keys() == methods.REQUESTS.keys()
