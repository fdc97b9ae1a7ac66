"""`thread/rewrite`."""

from dataclasses import asdict

from threadfork.history.rewriting import Squash
from threadfork.jsontext import JsonObject
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves_json
from threadfork.rpc.envelope import to_json
from threadfork.rpc.peer import Call
from threadfork.threads.rewrite import Remains, RewriteRequest
from threadfork_protocol import methods
from threadfork_protocol import rewriting as wire


@serves_json(methods.THREAD_REWRITE)
async def rewrite(call: Call, params: wire.ThreadRewriteParams) -> JsonObject:
    request = RewriteRequest(
        inputs.thread_id(params.thread_id),
        params.drop or (),
        [Squash(s.first_turn_id, s.last_turn_id, s.summary) for s in params.squash or ()],
        [(inputs.thread_id(each.thread_id), each.turn_id) for each in params.pick or ()],
        params.redact or (),
        bool(params.files),
        params.name,
        bool(params.dry_run),
    )
    done = await call.manager.rewrite(call, request)
    details = (wire.TurnConflict(turn_id=c.turn_id, **asdict(c.file)) for c in done.conflicts)
    return {
        "status": "conflict" if done.conflicts else "rewritten",
        "thread": done.view and views.thread(done.view),
        "files": list(map(to_json, views.changed_files(done.changes))),
        "conflicts": [each.file.path for each in done.conflicts],
        "conflictDetails": list(map(to_json, details)),
        "tokensBefore": done.tokens_before,
        "tokensAfter": done.tokens_after,
        "warnings": done.warnings,
        "remains": done.remains and to_json(_remains(done.remains)),
    }


def _remains(remains: Remains) -> wire.SecretRemains:
    snapshots = [wire.HeldSnapshots(thread_id=i, paths=p) for i, p in remains.snapshots.items()]
    return wire.SecretRemains(
        thread_ids=remains.thread_ids, snapshots=snapshots, paths=remains.paths
    )
