"""Runs the user's hooks at each point of a turn, and does what they say."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import anyio
from anyio.abc import TaskGroup
from pydantic.alias_generators import to_snake

from threadfork.agent.channel import Channel, HookRan, HookSession, ItemStarted
from threadfork.agent.hook_runs import Verdict, run_hook
from threadfork.config.hooks import Hook
from threadfork.config.schema import Config
from threadfork.history.items import AgentMessage, HookPrompt, Message, Part, Text, text_of
from threadfork.history.records import Context, Failure, ItemDone
from threadfork.history.settings import Settings
from threadfork.ids import new_id, now_ms
from threadfork.jsontext import JsonObject
from threadfork.models.model import ModelError
from threadfork.tools.events import CommandApproval, McpApproval, PatchApproval, Question
from threadfork.tools.hook_view import HookView, views_of
from threadfork.tools.shell.environment import default_shell, variables_for
from threadfork.tools.tool import Invocation, Tool, ToolError


class TurnHooks:
    """The hooks of one turn. A method that is asked about a step says whether it may go on."""

    def __init__(
        self,
        config: Config,
        settings: Callable[[], Settings],
        session: HookSession,
        channel: Channel,
        turn_id: str,
        tasks: TaskGroup,
    ) -> None:
        self._config = config
        self._settings = settings
        self._session = session
        self._channel = channel
        self._turn_id = turn_id
        self._tasks = tasks
        self._call: tuple[Invocation, HookView] | None = None  # the one that is running
        self.has_stopped = False  # a hook has ended this turn, so no goal is to start another
        self._has_gone_on = False  # a Stop hook has kept this turn from ending
        self._is_agent = "agent_id" in session.identity

    async def start_session(self) -> bool:
        """Run the hooks for a thread's first turn in this server, or first after a compaction."""
        source, verdicts = self._session.start_source, []
        if source and not self._is_agent:
            verdicts = await self._run("SessionStart", [source], {"source": source})
        elif source == "startup":
            verdicts = await self._run("SubagentStart", ["default"], {})
        await self._tell(verdicts)
        self._session.start_source = source if _objection(verdicts) else None
        return not _objection(verdicts)

    async def check_prompt(self, parts: Sequence[Part]) -> tuple[str | None, list[Context]]:
        """Any objection to a prompt, and what the model is to be told with it."""
        verdicts = await self._run("UserPromptSubmit", [], {"prompt": text_of(parts)})
        return _objection(verdicts), _context_of(verdicts)

    async def run_tool(self, tool: Tool, call: Invocation) -> Sequence[Part]:
        """Run a call between its hooks. Raises ToolError if one blocks it."""
        name, index = tool.spec.name, 0
        views = await anyio.to_thread.run_sync(views_of, name, call)
        is_poll = name == "write_stdin" and not views[0].input["command"]
        while not is_poll and index < len(views):
            if await self._before(views[index], call):
                views = await anyio.to_thread.run_sync(views_of, name, call)
            index += 1
        self._call = call, views[-1]
        parts = await tool.run(call)
        for view in views:
            facts = _about(view) | {"tool_use_id": call.id, "tool_response": _response(view, parts)}
            verdicts = await self._run("PostToolUse", view.names, facts)
            await self._tell(verdicts)
            if objection := _objection(verdicts):
                return [Text(objection)]
        return parts

    async def _before(self, view: HookView, call: Invocation) -> bool:
        """Whether a hook has changed the call's arguments."""
        facts = _about(view) | {"tool_use_id": call.id}
        verdicts = await self._run("PreToolUse", view.names, facts)
        await self._tell(verdicts)
        if objection := _objection(verdicts):
            raise ToolError(f"A hook blocked this call: {objection}")
        if not (inputs := [each.new_input for each in verdicts if each.new_input is not None]):
            return False
        if (arguments := view.rewritten(call.arguments, inputs[-1])) is None:
            raise ToolError("A hook rewrote this call in a way that this tool cannot take.")
        call.arguments = arguments
        return True

    async def approves(self, question: Question) -> bool:
        """Whether a hook accepts in the user's place. Raises ToolError if one declines."""
        if not (self._call and isinstance(question, CommandApproval | PatchApproval | McpApproval)):
            return False
        call, view = self._call
        if isinstance(question, CommandApproval) and question.reason:
            view = replace(view, input=view.input | {"description": question.reason})
        verdicts = await self._run("PermissionRequest", view.names, _about(view))
        if objection := _objection(verdicts):
            call.decline()
            raise ToolError(f"A hook declined this: {objection}")
        return any(each.allows for each in verdicts)

    async def lets_turn_end(self) -> bool:
        """Whether the turn may end. If not, the hook's reason is recorded as a prompt."""
        history = self._channel.history
        bodies = (r.body for r in reversed(history) if r.turn_id == self._turn_id)
        items = (body.item for body in bodies if isinstance(body, ItemDone))
        said = next((item.text for item in items if isinstance(item, AgentMessage)), None)
        facts = {"stop_hook_active": self._has_gone_on, "last_assistant_message": said}
        verdicts = await self._run("SubagentStop" if self._is_agent else "Stop", ["default"], facts)
        asking = [each for each in verdicts if each.status == "blocked"]
        self.has_stopped = any(each.status == "stopped" for each in verdicts)
        if not asking or self.has_stopped:
            return True
        self._has_gone_on = True
        for verdict in asking:
            item, began = HookPrompt(new_id(), verdict.objection or "", verdict.run_id), now_ms()
            told = Message("user", (Text(f"<A hook of mine says:>\n{item.text}"),))
            self._channel.emit(ItemStarted(item, began))
            await self._channel.record(Context(told), ItemDone(item, began))
        return False

    async def at_compaction(self, event: str, *, is_manual: bool) -> None:
        """Run PreCompact or PostCompact. Raises ModelError if a hook stops the turn."""
        trigger = "manual" if is_manual else "auto"
        if event == "PostCompact":
            self._session.start_source = "compact"
        if objection := _objection(await self._run(event, [trigger], {"trigger": trigger})):
            raise ModelError(Failure(f"A {event} hook stopped the turn: {objection}"))

    async def note_interrupt(self) -> None:
        await self._run("Interrupt", [], {})

    async def end_session(self) -> None:
        if not self._is_agent:
            await self._run("SessionEnd", ["other"], {"reason": "other"})

    async def _tell(self, verdicts: Sequence[Verdict]) -> None:
        """Give the model what these hooks have for it, and what those in the background had."""
        told, self._session.untold = [*self._session.untold, *_context_of(verdicts)], []
        if told:
            await self._channel.record(*told)

    async def _run(self, event: str, names: Sequence[str], facts: JsonObject) -> list[Verdict]:
        """Run an event's matching hooks side by side. The verdicts are in the config's order."""
        runnable = self._config.context.hooks.runnable
        hooks = [each for each in runnable if each.event == event and each.matches(names)]
        given, verdicts = self._input(event) | facts, dict[int, Verdict]()

        async def run(hook: Hook) -> None:
            verdict = await self._run_one(hook, given)
            if hook.handler.is_async:
                self._session.untold += _context_of([verdict])
            else:
                verdicts[hook.order] = verdict

        async with anyio.create_task_group() as tasks:
            for hook in hooks:
                is_detached = hook.handler.is_async and event != "SessionEnd"
                (self._tasks if is_detached else tasks).start_soon(run, hook)
        return [verdicts[order] for order in sorted(verdicts)]

    async def _run_one(self, hook: Hook, given: JsonObject) -> Verdict:
        words = (to_snake(hook.event).replace("_", "-"), hook.order, hook.path)
        run_id = ":".join(map(str, (*words, *filter(None, [given.get("tool_use_id")]))))
        argv = (default_shell(), "-c", hook.handler.command)
        began, verdict = HookRan(hook, run_id, now_ms()), Verdict(run_id, "stopped")
        if is_shown := hook.event != "SessionEnd":
            self._channel.emit(began)
        try:
            env = variables_for(self._config, "approved")
            verdict = await run_hook(hook, run_id, argv, env, given)
            return verdict
        finally:
            if is_shown:
                status, entries = verdict.status, tuple(verdict.entries)
                self._channel.emit(replace(began, status=status, entries=entries, end_ms=now_ms()))

    def _input(self, event: str) -> JsonObject:
        settings = self._settings()
        never_asks = settings.approval_policy == "never"
        return self._session.identity | {
            "hook_event_name": event,
            "turn_id": self._turn_id,
            "cwd": settings.cwd,
            "model": settings.model,
            "permission_mode": "bypassPermissions" if never_asks else "default",
            "transcript_path": None,  # a hook would expect a rollout in Codex's format
        }


def _about(view: HookView) -> JsonObject:
    return {"tool_name": view.name, "tool_input": view.input}


def _response(view: HookView, parts: Sequence[Part]) -> object:
    if view.name.startswith("mcp__"):
        return {"content": [{"type": "text", "text": text_of(parts)}]}
    return text_of(parts[1:2] or parts) if view.name == "Bash" else text_of(parts)  # no header


def _objection(verdicts: Sequence[Verdict]) -> str | None:
    return "\n".join(each.objection for each in verdicts if each.objection) or None


def _context_of(verdicts: Sequence[Verdict]) -> list[Context]:
    texts = (text for each in verdicts for text in each.context)
    return [Context(Message("developer", (Text(text),))) for text in texts]
