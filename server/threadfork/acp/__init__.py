"""The front end that speaks version 1 of the Agent Client Protocol (ACP).

`server` answers `initialize`. Later requests go through `agent` to their function in `handlers`,
which reads the params (`params`) and calls the thread manager. Events come back through `editor`
to a `session`, which sends them as updates (`views`). `questions` puts approvals to the user, and
`commands` connects the slash commands. The framing and the transport are those of `rpc`.
"""
