"""`thread/blame` and `thread/why`."""

from threadfork.files.access import absolute
from threadfork.jsontext import JsonObject
from threadfork.rpc.dispatch import serves, serves_json
from threadfork.rpc.envelope import to_json
from threadfork.rpc.handlers.thread import fork_result
from threadfork.rpc.peer import Call
from threadfork.threads.blame import Credit
from threadfork_protocol import blame as wire
from threadfork_protocol import methods


@serves(methods.THREAD_BLAME)
async def blame(call: Call, params: wire.ThreadBlameParams) -> wire.ThreadBlameResponse:
    found = await call.manager.blame(absolute("path", params.path), params.line)
    return wire.ThreadBlameResponse(data=list(map(_range, found.credits)), root=found.root)


@serves_json(methods.THREAD_WHY)
async def why(call: Call, params: wire.ThreadWhyParams) -> JsonObject:
    path = absolute("path", params.path)
    forked, credit, prompt = await call.manager.why(call, path, params.line, params.question)
    result = await fork_result(call, *forked, with_turns=False)
    return result | {"prompt": prompt, "author": to_json(_range(credit))}


def _range(credit: Credit) -> wire.BlameRange:
    author = credit.author
    return wire.BlameRange(
        start_line=credit.first,
        end_line=credit.last,
        thread_id=author.thread_id,
        turn_id=author.turn_id,
        prompt=author.prompt,
        model=author.model,
        model_provider=author.provider,
        created_at=author.at_ms // 1000,
    )
