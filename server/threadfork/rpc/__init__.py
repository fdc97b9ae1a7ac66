"""The JSON-RPC front end, which speaks Codex's app-server protocol.

A request travels through `transports/`, `connection`, `session` and `dispatch` to its function in
`handlers/`. That turns the params into the server's values (`inputs`), calls the thread manager,
and turns the result into JSON (`views`). Events go back through `peer` and `outbox`.
`server` runs all this on stdio, and `socket_server` on a socket.
"""
