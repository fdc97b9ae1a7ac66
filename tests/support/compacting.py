"""Has a server compact a thread."""

from tests.support.model import Status, completed, says

OVERFLOW = Status(400, {"error": {"code": "context_length_exceeded"}})


def begin_compaction(server, thread_id):
    server.call("thread/compact/start", threadId=thread_id)
    earlier = {notice["turn"]["id"] for notice in server.notices("turn/completed")}
    return server.take(
        lambda m: (
            m.get("method") == "item/started"
            and m["params"]["threadId"] == thread_id
            and m["params"]["item"]["type"] == "contextCompaction"
            and m["params"]["turnId"] not in earlier
        )
    )["params"]["turnId"]


def compact(server, model, thread_id, *summaries):
    for summary in summaries:
        model.script(*says(summary), completed())
    return server.end_of(begin_compaction(server, thread_id))


def counted_turn(server, model, thread_id, prompt, tokens, **params):
    """A turn for which the provider reports this total."""
    model.script(*says(f"re: {prompt}"), completed(tokens - 2, 2))
    return server.turn(thread_id, prompt, **params)


def checkpoints(server, thread_id):
    pages = server.pages("thread/checkpoint/list", threadId=thread_id)
    return [checkpoint for page in pages for checkpoint in page]
