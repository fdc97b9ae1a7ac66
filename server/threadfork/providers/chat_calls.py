"""Puts tool calls together from Chat Completions fragments, whose ids and indexes may be wrong."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

from threadfork.history.items import ToolCall
from threadfork.jsontext import JsonObject
from threadfork.providers.fitting import parsed
from threadfork.providers.reader import as_given, text


@dataclass(slots=True)
class _Call:
    index: object
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: object = None
    # Before which pieces the name came again with no id, and the extra that came with it.
    heads: dict[int, object] = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    @property
    def is_whole(self) -> bool:
        closed = bool(self.pieces) and self.pieces[-1].rstrip().endswith("}")
        return closed and parsed(self.arguments) is not None

    def separated(self) -> list["_Call"]:
        """Only the end shows whether a name that came again was repeated or began another call."""
        starts = [0, *(at for at in self.heads if 0 < at < len(self.pieces))]
        extra = self.extra or next(filter(None, self.heads.values()), None)
        joined = [replace(self, extra=extra)]
        if len(starts) == 1 or parsed(self.arguments) is not None:
            return joined
        parts = [
            _Call(self.index, "", self.name, self.pieces[start:stop], self.heads.get(start))
            for start, stop in pairwise([*starts, len(self.pieces)])
        ]
        # Scraps in a row come from a server that repeats its heads. An object among them is
        # nested in one broken call, and must not be run as a call of its own.
        if not all(one.is_whole or other.is_whole for one, other in pairwise(parts)):
            return joined
        parts[0].id, parts[0].extra = self.id, self.extra
        return parts


class CallFragments:
    def __init__(self) -> None:
        self._calls: list[_Call] = []

    @property
    def calls(self) -> list[ToolCall]:
        return [ToolCall(call.id, call.name, call.arguments) for call in self._begun()]

    @property
    def extras(self) -> list[object]:
        """What each call came with and must go back with: Gemini's thought signatures."""
        return [call.extra for call in self._begun()]

    def add(self, fragment: JsonObject) -> None:
        function = fragment.get("function") or {}
        index, call_id = fragment.get("index"), as_given(fragment.get("id"))
        name, piece = text(function.get("name")), as_given(function.get("arguments"))
        call = self._continued(index, call_id, name)
        if call is None:
            call = self._begin(index, name)
        elif piece.lstrip().startswith("{") and call.is_whole:
            is_same_call = call_id == call.id if call_id else not name
            if is_same_call and call.arguments in ("{}", piece):  # a placeholder, or a recap
                call.pieces.clear()
                call.heads.clear()
            else:
                call = self._begin(index, name or call.name)
        call.id, call.name = call.id or call_id, call.name or name
        extra = fragment.get("extra_content")
        if name and not call_id and call.pieces:
            call.heads[len(call.pieces)] = extra
        else:
            call.extra = call.extra or extra
        if piece:
            call.pieces.append(piece)

    def _begun(self) -> list[_Call]:
        begun = (call for call in self._calls if call.name or call.pieces)
        return [part for call in begun for part in call.separated()]

    def _continued(self, index: object, call_id: str, name: str) -> _Call | None:
        near = [call for call in reversed(self._calls) if index in (None, call.index)]
        if not near:
            # A fragment that names nothing goes on with the last call, whatever its index.
            return self._calls[-1] if self._calls and not (call_id or name) else None
        call = next((call for call in near if call_id and call.id == call_id), near[0])
        other_id = call_id and call.id and call_id != call.id
        return None if name and call.name and (other_id or name != call.name) else call

    def _begin(self, index: object, name: str) -> _Call:
        self._calls.append(_Call(index, name=name))
        return self._calls[-1]
