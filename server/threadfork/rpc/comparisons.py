"""A comparison of tries, as clients get it."""

from threadfork.rpc import views
from threadfork.store.comparisons import Comparison, Try
from threadfork_protocol import tries as wire
from threadfork_protocol.turns import TurnUsage


def comparison(value: Comparison, *, is_whole: bool) -> wire.Comparison:
    """Unless it `is_whole`, the long texts are left out."""
    ranks = {each.thread_id: rank for rank, each in enumerate(value.ranked(), 1)}
    return wire.Comparison(
        id=value.id,
        thread_id=value.thread_id,
        prompt=value.prompt,
        created_at=value.created_at_ms // 1000,
        check=value.check,
        rounds=value.rounds,
        status=value.status,
        tries=[_try(each, ranks[each.thread_id], is_whole) for each in value.tries],
        winner_id=value.winner_id,
        merge=value.merge,
        operation_id=value.operation_id,
        warnings=list(value.warnings),
    )


def _try(value: Try, rank: int, is_whole: bool) -> wire.Try:
    usage, check = value.usage, value.check
    details = wire.TryDetails(
        answer=value.answer,
        files=views.changed_files(value.files if is_whole else ()),
        diff=value.diff,
        check_output=check.output if check else None,
    )
    return wire.Try(
        thread_id=value.thread_id,
        name=value.name,
        model=value.model,
        rank=rank,
        status=value.status,
        round=value.round,
        activity=value.activity,
        turn_id=value.turn_id,
        error=value.error,
        passed=value.has_passed if check else None,
        exit_code=check.exit_code if check else None,
        edited_checks=list(value.edited_checks),
        files_changed=len(value.files),
        lines_added=value.lines_added,
        lines_removed=value.lines_removed,
        usage=TurnUsage.model_validate(views.turn_usage(usage)) if usage else None,
        duration_ms=value.duration_ms,
        token=value.token,
        cleared=value.cleared,
        recovery=value.recovery,
        warnings=list(value.warnings),
        details=details if is_whole else None,
    )
