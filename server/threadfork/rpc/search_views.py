"""The results of a search of threads, as the wire and `threadfork search --json` give them."""

from collections.abc import Iterable

from threadfork.jsontext import JsonObject
from threadfork.rpc import views
from threadfork.store.search import Hit
from threadfork.threads.events import ThreadView


def search_results(hits: Iterable[Hit], threads: Iterable[ThreadView]) -> list[JsonObject]:
    """A hit whose thread has gone since is left out."""
    by_id = {view.info.id: view for view in threads}
    return [
        {"thread": views.thread(view), "snippet": hit.snippet, "turnId": hit.turn_id}
        for hit in hits
        if (view := by_id.get(hit.thread_id))
    ]
