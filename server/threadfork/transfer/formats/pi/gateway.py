"""Tells what OpenClaw's gateway wrote into a session from what the user and the model did."""

import re
from pathlib import Path

from threadfork.history.items import Part, Text, text_of
from threadfork.jsontext import JsonObject
from threadfork.transfer.content import image_in_file, parts_of
from threadfork.transfer.events import Cue, Event, Parts, Prompt, Told
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.values import file_name, table, tables, text

_DATE = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d"
_MARKED = r"⟦\w+:ctx⟧"
_CHANNELS = (
    "WhatsApp|Telegram|Signal|Slack|Discord|iMessage|BlueBubbles|WebChat|Matrix|Teams|Google Chat"
    "|Zalo|Feishu|LINE|IRC|Mattermost"
)
_BEFORE = re.compile(
    rf"""\s*(?:
      [^\n]{{1,100}}(?:\(untrusted[^\n)]*\):|{_MARKED})\r?\n```json\r?\n.*?\n```  # facts, as JSON
    | [^\n]{{1,200}}(?:\(untrusted[^\n)]*\):|{_MARKED})(?:\n[^\n]+)+\n\n         # and as prose
    | (?:(?:Untrusted\ c|C)ontext[^\n]*:\n)?
      <(active_memory_plugin|relevant-memories)>.*?</\1>
    | <<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>.*?<<<END_OPENCLAW_INTERNAL_CONTEXT>>>
    | System(?:\ \(untrusted\))?:\ \[[^\]\n]*\d\d:\d\d[^\n]*
      (?:\nSystem(?:\ \(untrusted\))?:[^\n]*)*
    | Delivery:\ [^\n]*`message`\ tool[^\n]*
    | requester_profile\ is\ the\ verified[^\n]*
    | Note:\ The\ previous\ agent\ run\ was\ aborted[^\n]*
    | \[Chat\ messages\ since\ your\ last\ reply.*?\[Current\ message\ -\ respond\ to\ this\]
    | \[media\ attached[^\n]*\](?:\nTo\ send\ an\ image\ back[^\n]*)?
    | \[Queued\ (?:messages\ while\ agent\ was\ busy|user\ message[^\]\n]*)\]
      (?:\s*---\nQueued\ \#1)?
    | \[(?:[A-Z][a-z]{{2}}|(?:{_CHANNELS.replace(" ", "[ ]")})[^\]\n]*?)\ {_DATE}[^\]\n]*\]
    )\s*""",
    re.VERBOSE | re.DOTALL,
)
_AFTER = re.compile(
    rf"\n(?:Untrusted context \(metadata.*|Context: {_MARKED}.*|\[message_id: [^\]\n]*\]\s*"
    r"|<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>.*|\[Bootstrap truncation warning\].*)\Z",
    re.DOTALL,
)
_NO_PROMPT = (
    "[OpenClaw heartbeat poll]",
    "Read HEARTBEAT.md if it exists",
    "A new session was started via /new or /reset",
    "[Startup context loaded by runtime]",
    "Pre-compaction memory flush",
    "A scheduled reminder has been triggered",
    "An async command you ran earlier has completed",
    "OpenClaw runtime context (internal)",
    "[Internal task completion event]",
    "[Inter-session message]",
    "[Queued announce messages while agent was busy]",
    "[System Message]",
)
_DIRECTIVE = re.compile(r"\A\s*\[\[\s*reply_to[^\]\n]*\]\]\s*")
_INBOUND = "media://inbound/"


def is_delivery_copy(message: JsonObject) -> bool:
    """Whether it is the gateway's copy of what it sent to a channel."""
    return message.get("model") == "delivery-mirror" or "openclawDeliveryMirror" in message


def without_directives(answer: str) -> str:
    return _DIRECTIVE.sub("", answer)


def unwrapped(message: JsonObject, media: Path, reader: Reader) -> list[Event]:
    """A user's message as a prompt, and the envelope around it, which only the model is told."""
    parts = parts_of(message.get("content"), reader)
    attached = _attached(message, media, reader)
    envelope: list[Part] = []
    own: list[Part] = []
    for part in parts:
        around, words = _split(part.text) if isinstance(part, Text) else ("", "")
        envelope += [Text(around)] if around else []
        own += [part] if not around else [Text(words)] if words else []
    origin, words = table(message.get("provenance")).get("kind"), text_of(own)
    is_relayed = origin in ("inter_session", "internal_system") and "[Subagent" not in words
    if is_relayed or words.startswith(_NO_PROMPT) or (envelope and not own and not attached):
        return [Cue(), Told(parts)]
    prompt = Prompt(tuple(own), attached=attached)
    return [Told(tuple(envelope)), prompt] if envelope else [prompt]


def _split(whole: str) -> tuple[str, str]:
    """The envelope, and the user's words."""
    start = 0
    while found := _BEFORE.match(whole, start):
        start = found.end()
    end = after.start() if (after := _AFTER.search(whole, start)) else len(whole)
    return (whole[:start] + whole[end:]).strip(), whole[start:end].rstrip()


def _attached(message: JsonObject, media: Path, reader: Reader) -> Parts:
    images: Parts = ()
    for each in tables(table(message.get("__openclaw")).get("media")):
        url, kind = text(each.get("url")), text(each.get("contentType")) or text(each.get("kind"))
        if url.startswith(_INBOUND) and kind.startswith("image"):
            images += image_in_file(media / file_name(url), reader)
        else:
            reader.pass_over("attachment", "Left out an attachment that is no stored image.")
    return images
