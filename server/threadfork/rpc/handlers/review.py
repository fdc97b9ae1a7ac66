"""`review/start`: a turn in which the agent reviews changes."""

from threadfork.jsontext import JsonObject
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves_json
from threadfork.rpc.peer import Call
from threadfork.threads import special_turns
from threadfork_protocol import methods, tools


@serves_json(methods.REVIEW_START)
async def start_review(call: Call, params: tools.ReviewStartParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    turn = await call.manager.review(call, thread_id, _review(params.target))
    return {"turn": views.turn(turn, "notLoaded"), "reviewThreadId": thread_id}


def _review(target: tools.ReviewTarget) -> special_turns.Review:
    match target:
        case tools.UncommittedChangesTarget():
            return special_turns.review_of_uncommitted()
        case tools.BaseBranchTarget():
            return special_turns.review_of_branch(inputs.filled("branch", target.branch))
        case tools.CommitTarget():
            return special_turns.review_of_commit(inputs.filled("sha", target.sha), target.title)
        case tools.CustomTarget():
            text = inputs.filled("instructions", target.instructions)
            return special_turns.Review(text, text)
