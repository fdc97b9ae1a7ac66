"""Which files a fork works on: those of its parent, or a workspace of its own. Blocking."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Literal

from threadfork.history.settings import Settings
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.store.cuts import At
from threadfork.store.store import Store
from threadfork.threads.homing import moved_into, settled
from threadfork.values import frozen
from threadfork.workspaces.repository import not_a_repository
from threadfork.workspaces.service import Request, Workspaces
from threadfork.workspaces.snapshots import Snapshot, in_repository

_MID_TURN = "The fork point is in mid-turn, so the fork has the files from that turn's start."


@frozen
class OwnFiles:
    provider: str | None
    files: Literal["turn", "current", "head"] | None
    config: JsonObject


class ForkFiles:
    """For one fork. It adds to `warnings`."""

    def __init__(
        self, store: Store, workspaces: Workspaces, parent_id: str, warnings: list[str]
    ) -> None:
        self._store = store
        self._workspaces = workspaces
        self._parent_id = parent_id
        self._warnings = warnings

    def shared(self, settings: Settings, chain: list[str] | None, *, has_cwd: bool) -> Settings:
        """A fork stays in its parent's workspace, even if its cut is from before the move."""
        workspace = self._workspaces.get(chain[-1]) if chain else None
        if chain and has_cwd and not (workspace and workspace.status == "active"):
            self._warnings.append(
                f"The parent's workspace is gone; the fork works in {settings.cwd}."
            )
            chain = chain[:-1] or None
            return self.shared(settings, chain, has_cwd=True)
        return settled(replace(settings, workspaces=chain), self._workspaces)

    @contextmanager
    def own(
        self,
        thread_id: str,
        name: str | None,
        settings: Settings,
        asked: OwnFiles,
        at: At,
        root: str | None,
    ) -> Iterator[Settings]:
        """The settings in the new workspace, which is taken back if the body fails."""
        chain = settings.workspaces or []
        with ExitStack() as stack:
            if chain:
                stack.enter_context(closing(self._workspaces.using(chain[-1])))
            files = self._files(asked, at, settings.cwd)
            request = Request(
                thread_id,
                self._parent_id,
                settings.cwd,
                name,
                asked.provider,
                files,
                asked.config,
                root,
            )
            made = stack.enter_context(self._workspaces.making(request))
            self._warnings += made.warnings
            moved = moved_into(settings, made.workspace)
            picked = False if settings.cwd_from_file else None  # the user asked for this folder
            yield replace(moved, cwd=made.cwd, cwd_from_file=picked, workspaces=[*chain, thread_id])

    def _files(self, asked: OwnFiles, at: At, cwd: str) -> Literal["current", "head"] | Snapshot:
        files = asked.files or ("turn" if at else "current")
        if files != "turn":
            return files
        seen, is_exact = self._store.files(self._parent_id, at)
        if seen is None:
            raise self._no_snapshot(asked.provider, cwd)
        if not is_exact:
            self._warnings.append(_MID_TURN)
        return Snapshot(seen.repository, seen.tree, seen.left_out)

    def _no_snapshot(self, provider: str | None, cwd: str) -> Refusal:
        """Or a more basic fault, which `files: "current"` would only lead to."""
        from threadfork.workspaces import plugins

        provider = provider or plugins.DEFAULT
        plugins.load(provider)
        if in_repository(cwd):
            why = (
                "snapshots are taken in each turn of a stored thread, unless they are switched off"
            )
        elif provider == plugins.DEFAULT:
            return not_a_repository(cwd, '; use the provider `copy` with `files: "current"`')
        else:
            why = "snapshots need a git repository"
        fact = f"thread {self._parent_id} has no snapshot of the files at that point"
        return Refusal("no-snapshot", f'{fact} ({why}); ask for `files: "current"` instead')
