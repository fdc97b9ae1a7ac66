"""The client's own tools, which it declares for a thread and runs when asked."""

from collections.abc import Sequence
from dataclasses import replace

from threadfork import jsontext
from threadfork.history.actions import ExternalCall
from threadfork.history.images import image_from_url
from threadfork.history.parts import Part, Text
from threadfork.jsontext import JsonObject
from threadfork.models.model import ToolSpec
from threadfork.refusal import Refusal
from threadfork.tools.events import ClientToolCall
from threadfork.tools.results import clip_parts
from threadfork.tools.tool import Invocation


class ClientTool:
    def __init__(self, declared: JsonObject) -> None:
        """`declared` is one of a thread's `dynamic_tools`."""
        self._namespace: str | None = declared["namespace"]
        self._name: str = declared["name"]
        self.deferred: bool = declared["deferred"]
        parameters = {"type": "object", "properties": {}} | declared["parameters"]
        self.spec = ToolSpec(
            full_name(self._namespace, self._name), declared["description"], parameters
        )

    async def run(self, call: Invocation) -> Sequence[Part]:
        item = ExternalCall(call.id, "client", self._namespace, self._name, call.arguments)
        call.track(item)
        question = ClientToolCall(call.id, self._namespace, self._name, call.arguments)
        succeeded, parts = _outcome(await call.host.ask(question))
        parts = clip_parts(parts)
        call.track(replace(item, status="completed" if succeeded else "failed", parts=parts))
        return parts if succeeded else (Text("The tool failed."), *parts)


def full_name(namespace: str | None, name: str) -> str:
    return f"{namespace}__{name}" if namespace else name


def _outcome(answer: JsonObject | str) -> tuple[bool, Sequence[Part]]:
    match answer:
        case str(message) | {"errorMessage": str(message)}:
            return False, [Text(message)]
        case {"success": bool(succeeded), "contentItems": list(items)}:
            return succeeded, [_part(item) for item in items]
        case {"success": bool(succeeded), "structuredContent": content}:
            return succeeded, [Text(jsontext.dumps(content).decode())]
    return False, [Text("The client's reply lacks `success` or `contentItems`.")]


def _part(item: object) -> Part:
    match item:
        case {"type": "inputText", "text": str(text)}:
            return Text(text)
        case {"type": "inputImage", "imageUrl": str(url)}:
            try:
                return image_from_url(url, None)
            except Refusal as refusal:
                return Text(f"[left out: {refusal.message}]")
    return Text("[left out: content that is neither text nor an image]")
