from threadfork.rpc import connection, handlers
from threadfork.rpc.dispatch import HANDLERS
from threadfork_protocol import methods


def test_the_server_serves_exactly_the_methods_in_the_table():
    handlers.load_all()
    assert {connection.INITIALIZE, *HANDLERS} == methods.REQUESTS.keys()


def test_the_handshake_names_its_warning_as_the_table_does():
    assert methods.CONFIG_WARNING.name == connection.CONFIG_WARNING
