"""What a thread has lost, and the records by which it goes on all the same. Blocking."""

from dataclasses import replace

from threadfork.agent.instructions import BASE_INSTRUCTIONS
from threadfork.history.records import Body, Gap, SettingsChanged
from threadfork.history.repairs import acceptance
from threadfork.history.settings import settings_to_json
from threadfork.store.queries import no_rollout
from threadfork.store.store import Store


def repair_for(store: Store, thread_id: str) -> tuple[list[Gap], list[Body]]:
    if (info := store.info(thread_id)) is None:
        raise no_rollout(thread_id)
    _, gaps = store.history(thread_id)
    bodies = acceptance(gaps) if gaps else []
    settings, lost = store.blobs.surviving_settings(thread_id, info.summary.settings)
    if lost:
        settings = replace(
            settings, base_instructions=settings.base_instructions or BASE_INSTRUCTIONS
        )
        bodies.append(SettingsChanged(settings_to_json(settings)))
    return [*gaps, *lost], bodies
