"""Claude Code's tool calls and their results."""

import re
from pathlib import Path

from threadfork.history.items import Text, text_of
from threadfork.jsontext import JsonObject
from threadfork.transfer import content
from threadfork.transfer.events import Call, Result
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.values import count, table, tables, text, texts

_EXIT_CODE = re.compile(r"(?:Error: )?Exit code (-?\d{1,9})\n?")
_DECLINED = ("The user doesn't want to proceed", "The user doesn't want to take this action")
_SAVED = re.compile(r"\s*<persisted-output>\n.*? saved to: (.+)")
RESULTS = "tool-results"
_PAIR = "old_string", "new_string"


class Calls:
    """Of one session, whose side files are in `folder`."""

    def __init__(self, folder: Path, reader: Reader) -> None:
        self._folder, self._reader = folder, reader
        self._waiting: dict[str, Call] = {}

    def is_awaited(self, message: JsonObject) -> bool:
        """Whether a message holds the result of a call that has none yet."""
        ids = (text(block.get("tool_use_id")) for block in tables(message.get("content")))
        return any(each in self._waiting for each in ids if each)

    def call(self, block: JsonObject, cwd: str) -> Call:
        given = table(block.get("input"))
        call = Call(
            text(block.get("id")), text(block.get("name")) or "tool", content.as_json(given)
        )
        path = content.absolute(given.get("file_path") or given.get("notebook_path"), cwd)
        match call.name:
            case "Bash" | "PowerShell":
                call.command, call.cwd = text(given.get("command")), cwd
            case "Write":
                call.edits = content.written(path, given.get("content"))
            case "Edit" | "MultiEdit":
                call.edits = content.replaced(path, tables(given.get("edits")) or [given], *_PAIR)
            case "NotebookEdit":
                call.edits = content.replaced(path, [given], "old_source", "new_source")
        self._waiting[call.id] = call
        return call

    def result(self, block: JsonObject, details: JsonObject) -> Result:
        parts = content.parts_of(_without_references(block.get("content")), self._reader)
        result, words = Result(text(block.get("tool_use_id")), parts), text_of(parts)
        call = self._waiting.pop(result.id, None)
        if block.get("is_error") is True or details.get("interrupted") is True:
            result.status = "declined" if words.startswith(_DECLINED) else "failed"
        if call and call.command:
            if result.status == "failed" and (code := _EXIT_CODE.match(words)):
                result.exit_code, result.output = int(code[1]), words[code.end() :]
            elif result.status == "completed" and not details.get("backgroundTaskId"):
                result.exit_code = None if details.get("returnCodeInterpretation") else 0
        elif call and call.edits:
            hunks = "".join(map(_hunk, tables(details.get("structuredPatch"))))
            result.edits = content.with_diff(call.edits[0].path, hunks)
        if saved := _SAVED.match(result.output or words):
            result.output = self._saved(saved[1].strip()) or result.output
        return result

    def result_of_server(self, block: JsonObject) -> Result:
        """Of a tool that the model's provider ran, such as a web search."""
        given = block.get("content")
        pages = [f"{each.get('title')}: {each['url']}" for each in tables(given) if "url" in each]
        words = "\n".join(pages or content.words_of(given)) or content.as_json(given)
        failed = block.get("is_error") is True or "error_code" in table(given)
        self._waiting.pop(call_id := text(block.get("tool_use_id")), None)
        return Result(call_id, (Text(words),), "failed" if failed else "completed")

    def _saved(self, given: str) -> str | None:
        """The whole output. Its path may be stale, or a parent's, but stays in the project."""
        *_, session, _, name = ["", "", *re.split(r"[/\\]", given)]
        path = self._folder / RESULTS / name
        if not path.exists() and session.strip("."):
            path = self._folder.parent / session / RESULTS / name
        data = content.side_file(path, self._reader)
        return None if data is None else data.decode(errors="replace")


def _without_references(given: object) -> object:
    """A search for tools answers with blocks that only name them."""
    if not isinstance(given, list):
        return given
    return [{"text": text(b["tool_name"])} if "tool_name" in b else b for b in tables(given)]


def _hunk(hunk: JsonObject) -> str:
    numbers = (count(hunk.get(name)) for name in ("oldStart", "oldLines", "newStart", "newLines"))
    return "\n".join(("@@ -{},{} +{},{} @@".format(*numbers), *texts(hunk.get("lines")), ""))
