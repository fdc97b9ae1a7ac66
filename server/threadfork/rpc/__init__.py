"""The wire: transports, connections, dispatch and handlers."""
