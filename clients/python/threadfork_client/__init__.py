"""A typed async client for the threadfork app server.

async with spawn() as client:
    thread = await client.start_thread()
    await client.run_turn(thread.id, "Remember the word marzipan.")
    fork = await client.fork_thread(thread.id, name="another way")
"""

from threadfork_client.client import Client, Notice
from threadfork_client.errors import RequestError, ServerClosed, ThreadforkError
from threadfork_client.process import spawn

__all__ = ["Client", "Notice", "RequestError", "ServerClosed", "ThreadforkError", "spawn"]
