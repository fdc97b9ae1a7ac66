"""`thread/try` and the `try/*` methods."""

from dataclasses import replace

from threadfork import limits
from threadfork.files.access import absolute
from threadfork.ids import is_uuid, new_id
from threadfork.refusal import Refusal
from threadfork.rpc import inputs
from threadfork.rpc.comparisons import comparison
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol import tries as wire
from threadfork_protocol.base import Empty


@serves(methods.THREAD_TRY)
async def try_prompt(call: Call, params: wire.ThreadTryParams) -> wire.ComparisonHolder:
    from threadfork.threads.tries import TryRequest  # slow to load, and seldom needed

    models = [
        {"model": each.model} | ({"provider": each.model_provider} if each.model_provider else {})
        for each in params.models or ()
    ]
    request = TryRequest(
        inputs.thread_id(params.thread_id),
        replace(inputs.turn_input(params), limits=inputs.turn_limits(params.limits)),
        params.forks,
        models,
        inputs.thread_overrides(params),
        "try" if params.name is None else params.name,
        params.workspace_provider,
        params.check,
        params.check_timeout_seconds or limits.TRY_CHECK_SECONDS,
        params.rounds or 1,
        bool(params.first),
        bool(params.merge),
        new_id() if params.comparison_id is None else _id(params.comparison_id),
    )
    done = await call.manager.try_prompt(call, request)
    return wire.ComparisonHolder(comparison=comparison(done, is_whole=True))


@serves(methods.TRY_STOP)
async def stop(call: Call, params: wire.ComparisonScoped) -> Empty:
    call.manager.stop_tries(_id(params.comparison_id))
    return Empty()


@serves(methods.TRY_READ)
async def read(call: Call, params: wire.ComparisonScoped) -> wire.ComparisonHolder:
    wanted = _id(params.comparison_id)
    for each in await call.manager.comparisons(wanted, None, 1):
        if each.id == wanted:
            return wire.ComparisonHolder(comparison=comparison(each, is_whole=True))
    message = f"there is no comparison {wanted}, or all its tries are deleted"
    raise Refusal("comparison-not-found", message)


@serves(methods.TRY_LIST)
async def list_comparisons(call: Call, params: wire.TryListParams) -> wire.TryListResponse:
    thread_id = None if params.thread_id is None else inputs.thread_id(params.thread_id)
    cwd = None if params.cwd is None else absolute("cwd", params.cwd)
    size = inputs.page_size(params.limit)
    found = await call.manager.comparisons(thread_id, cwd, None if params.cursor else size + 1)
    paging = params.model_copy(update={"limit": size})
    page, cursor = inputs.page_of(list(found), paging, lambda each: each.id)
    data = [comparison(each, is_whole=False) for each in page]
    return wire.TryListResponse(data=data, next_cursor=cursor)


def _id(text: str) -> str:
    if not is_uuid(text.lower()):
        raise Refusal("invalid-input", f"invalid comparison id: `{text}` is not a UUID")
    return text.lower()
