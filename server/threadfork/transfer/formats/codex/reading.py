"""Makes events of what a rollout says, one turn at a time."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple

from threadfork import limits
from threadfork.history.items import Mention, Part, Text
from threadfork.ids import is_uuid
from threadfork.jsontext import JsonObject
from threadfork.models.fitting import parsed
from threadfork.models.responses import phase_of
from threadfork.transfer import events as e
from threadfork.transfer.content import parts_of, words_of
from threadfork.transfer.events import Event, Mark, Parts, Reading, RolledBack, Step
from threadfork.transfer.formats.codex import calls
from threadfork.transfer.formats.codex.lines import Kind, Saying, model_item, without_surroundings
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.scratch import ScratchDict
from threadfork.transfer.values import count, table, tables, text, texts

_IMAGE_FRAME = re.compile(r"</?image( name=.*)?>")
_REQUEST = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)
_USAGE = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "output_tokens",
    "reasoning_output_tokens",
    "total_tokens",
)
_SEALED = ("compaction", "compaction_summary", "context_compaction")
_SELECTION = "active_selected_tools"


class Cut(NamedTuple):
    """A place that another file inherits up to: before the first line that measures `limit`."""

    measure: Literal["ordinal", "end", "at_ms"]
    limit: int
    mark: str


def readings_of(
    sayings: Iterable[Saying], cuts: Sequence[Cut], cwd: str, reader: Reader
) -> Iterator[Reading]:
    translation = _Translation(cwd, reader)
    turn: list[Saying | Mark] = []
    is_started = False
    for each in _with_marks(sayings, cuts) if cuts else sayings:
        kind = None if isinstance(each, Mark) else each.kind
        if kind == "started" or (kind == "prompt" and not is_started):
            yield from translation.of(turn)
            turn, is_started = [], kind == "started"
        turn.append(each)
        if kind in ("ended", "rolled_back"):
            yield from translation.of(turn)
            turn, is_started = [], False
    yield from translation.of(turn)


def _with_marks(sayings: Iterable[Saying], cuts: Sequence[Cut]) -> Iterator[Saying | Mark]:
    by_measure = groupby(sorted(cuts, reverse=True), lambda cut: cut.measure)
    stacks = [list(group) for _, group in by_measure]
    for saying in sayings:
        for stack in stacks:
            while stack and getattr(saying, stack[-1].measure) >= stack[-1].limit:
                yield Mark(stack.pop().mark)
        yield saying
    yield from (Mark(cut.mark) for stack in stacks for cut in stack)


class _Translation:
    """What a line means can depend on the other lines of its turn, whose values are in `_said`."""

    def __init__(self, cwd: str, reader: Reader) -> None:
        self._cwd, self._reader = cwd, reader
        self._turn_ids = ScratchDict[bool](reader.scratch)
        self._said = defaultdict[Kind, list[Any]](list)
        self._answers: set[str] = set()  # that have an event
        self._calls: dict[str, e.Call] = {}
        self._running: dict[str, e.Result] = {}  # commands, by the id of their session
        self._searches = Counter[str]()  # the model's own, which an event may repeat
        self._asked = False

    def of(self, turn: list[Saying | Mark]) -> Iterator[Reading]:
        sayings = [each for each in turn if isinstance(each, Saying)]
        self._said.clear()
        for saying in sayings:
            self._said[saying.kind].append(saying.value)
        self._answers = {words for words, _ in self._said["answer"]}
        self._calls, self._running, self._asked = {}, {}, False
        searches = (item for kind, item in self._said["action"] if kind == "search")
        self._searches = Counter(map(_subject, searches))
        events: list[e.Timed] = []
        at_ms = max((each.at_ms for each in sayings), default=0)
        for each in turn:
            if isinstance(each, Mark) or each.kind == "rolled_back":
                yield Step(at_ms, events)
                yield each if isinstance(each, Mark) else RolledBack(count(each.value))
                events = []
            else:
                events += [(each.at_ms, event) for event in self._events(each.kind, each.value)]
        yield Step(at_ms, events)

    def _events(self, kind: Kind, value: Any) -> Sequence[Event]:
        match kind:
            case "tokens":
                last, total = (tuple(count(each.get(name)) for name in _USAGE) for each in value)
                return [e.Tokens(last, total)]
            case "call":
                self._calls[value[0]] = call = calls.call(value[0], value[1], value[2], self._cwd)
                return [call]
            case "result":
                asked = self._calls.get(value[0])
                result = calls.result(asked, value[0], value[1], self._reader)
                calls.finish(asked, result, self._running)
                return [result, *_selection(result.parts)]
            case "action":
                return self._action(*value)
            case "thought" if any(value):
                return [e.Thought(tuple(value[0]), tuple(value[1]))]
            case "thought":  # its state works only for the account's key
                self._reader.pass_over("encrypted reasoning")
            case "started":
                is_new = is_uuid(value) and not self._turn_ids.get(value)
                self._turn_ids[value] = True
                return [e.Started(value if is_new else None)]
            case "ended":
                return [e.Ended(*value)]
            case "cwd" if value:
                self._cwd = value
                return [e.Folder(value)]
            case "prompt":
                self._asked = True
                return _without_editor(self._prompt(*value))
            case "answer" | "unshown" if value[0]:
                return self._answer(value[0], value[1], has_event=kind == "answer")
            case "told":
                return [e.Told(parts_of(value, self._reader))]
            case "compacted":
                return [self._compacted(*value)]
        return []

    def _answer(self, words: str, phase: object, *, has_event: bool) -> list[Event]:
        if not has_event:
            is_summary = any(each.endswith(words) for each, _ in self._said["compacted"])
            if words in self._answers or is_summary:
                return []
            if self._answers or not self._asked:
                return [e.Told((Text(words),), by_model=True)]
        return [e.Answer(words, phase_of({"phase": text(phase)}))]

    def _action(self, kind: str, item: JsonObject) -> list[Event]:
        if kind == "searched" and self._searches[query := _subject(item)]:
            self._searches[query] -= 1
            return []
        if kind == "command_end":  # its call's result says the same, if the model made a call
            turn_ids = self._said["started"]
            if text(item.get("call_id")) not in self._calls and item.get("turn_id") not in turn_ids:
                self._reader.pass_over("exec_command_end")
                return []
        return [e.Shown(calls.action(kind, item, self._reader))]

    def _prompt(self, shown: list[JsonObject] | None, sent: object) -> Parts:
        """The words are the client's. Only the model's copy holds the bytes of a local image."""
        if shown is None:
            return self._unframed(sent)
        images = [block for block in tables(sent) if "image_url" in block]
        parts: list[Part] = []
        for block in shown:
            match block:
                case {"text": str(words)}:
                    parts += [Text(words)] if words else []
                case {"type": "mention" | "skill", "name": str(name), "path": str(path)}:
                    parts.append(Mention(name, path))
                case {"type": "local_image"} | {"image_url": _}:
                    parts += parts_of([images.pop(0) if images else block], self._reader)
                case _:
                    parts += parts_of([block], self._reader)
        return (*parts, *parts_of(images, self._reader))

    def _unframed(self, content: object) -> Parts:
        parts = parts_of(content, self._reader)
        return tuple(p for p in parts if not (type(p) is Text and _IMAGE_FRAME.fullmatch(p.text)))

    def _compacted(self, message: str, history: list[JsonObject]) -> e.Compacted:
        request: list[Part] = []
        kept: list[Event] = []
        for kind, value in filter(None, map(model_item, history)):
            if kind == "told" and "".join(words_of(value)) != message:
                parts = self._unframed(without_surroundings(value))
                if kept:
                    kept.append(e.Told(parts))
                else:
                    request += parts
            elif kind == "unshown":
                kept.append(e.Answer(value[0]))
            elif kind == "call":
                kept.append(e.Call(*value))
            elif kind == "result":
                kept.append(calls.result(None, value[0], value[1], self._reader))
        automatic = bool(self._said["prompt"])
        if not message and any(item.get("type") in _SEALED for item in history):
            warning = "A compaction's summary is encrypted, so the latest messages stand in for it."
            self._reader.pass_over("encrypted summary", warning)
            return e.Compacted(None, automatic, tuple(request))
        # Releases that write a replacement history put a fixed line before the summary.
        summary = (message.partition("\n")[2] if history else "") or message
        return e.Compacted(summary, automatic, tuple(request), tuple(kept))


def _subject(item: JsonObject) -> str:
    """What an event and an action have in common if they tell of one search."""
    search = calls.search_in(item)
    return search.url or next(iter(search.queries), "")


def _without_editor(parts: Parts) -> list[Event]:
    """An editor puts its open tabs and the selection before the request, under headings."""
    for index, part in enumerate(parts):
        is_headed = isinstance(part, Text) and part.text.lstrip().startswith("# ")
        if isinstance(part, Text) and is_headed and (mark := _REQUEST.search(part.text)):
            context, request = part.text[: mark.end()], Text(part.text[mark.end() :].strip())
            return [
                e.Told((Text(context),)),
                e.Prompt((*parts[:index], request, *parts[index + 1 :])),
            ]
    return [e.Prompt(parts)]


def _selection(parts: Parts) -> list[Event]:
    for part in parts:
        found = parsed(part.text) if isinstance(part, Text) and _SELECTION in part.text else None
        if isinstance(names := table(found).get(_SELECTION), list):
            return [e.Selected(texts(names)[-limits.TOOLS_SELECTED :])]
    return []
