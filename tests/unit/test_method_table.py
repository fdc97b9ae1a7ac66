from threadfork.rpc import handlers, handshake
from threadfork.rpc.dispatch import HANDLERS
from threadfork_protocol import methods


def test_the_server_serves_exactly_the_methods_in_the_table():
    list(handlers.loading())
    assert {handshake.INITIALIZE, *HANDLERS} == methods.REQUESTS.keys()


def test_the_handshake_names_its_warning_as_the_table_does():
    assert methods.CONFIG_WARNING.name == handshake.CONFIG_WARNING
