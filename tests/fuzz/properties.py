"""What must hold of our parsers for any bytes. Each property raises if it does not."""

import json
import re
from contextlib import suppress
from itertools import pairwise
from random import Random

from tests.fuzz.samples import PATCHED_FILE, THREAD_ID
from threadfork import jsontext
from threadfork.history.codec import decode, encode_note, encode_record
from threadfork.history.context import model_context
from threadfork.history.items import AgentMessage
from threadfork.history.outline import ForeignRollout, Outliner, Summary
from threadfork.history.records import Header, ItemDone, Named, Record
from threadfork.history.turns import turn_from
from threadfork.models.stream import SseParser
from threadfork.rpc import envelope
from threadfork.rpc.transports.stream import LineSplitter
from threadfork.tools.patch import syntax
from threadfork.tools.patch.diffs import unified_hunks
from threadfork.tools.patch.hunks import apply_hunks
from threadfork.tools.tool import ToolError

BOM = b"\xef\xbb\xbf"


def framing(data):
    for max_bytes in (24, 1 << 20):
        frames = _fed(LineSplitter(max_bytes), [data])
        assert _fed(LineSplitter(max_bytes), _pieces(data)) == frames
        for frame in frames:
            if isinstance(message := envelope.parse(frame), envelope.Rejected):
                assert json.loads(envelope.encode(message.reply(), tagged=False))["error"]
    text = data.decode(errors="replace")
    sent = envelope.encode({"id": 1, "method": text, "params": {text: text}}, tagged=True)
    assert len(sent.decode().splitlines()) == 1
    (frame,) = _fed(LineSplitter(), _pieces(sent + b"\r\n"))
    assert envelope.parse(frame) == envelope.Request(1, text, {text: text}, True)


def events(data):
    assert _fed(SseParser(), _pieces(data)) == _fed(SseParser(), [data])
    lines = data.replace(b"\r", b"").split(b"\n")
    for ending in (b"\n", b"\r\n", b"\r"):
        event = b"".join(b"data: " + line + ending for line in lines) + ending
        assert _fed(SseParser(), _pieces(BOM + event * 2)) == [b"\n".join(lines)] * 2


def lines(data):
    decode(data)
    text = data.decode(errors="replace")
    assert decode(encode_note(Named(text), 0)) == Named(text)
    body = ItemDone(AgentMessage("m", text), 0)
    line, digest = encode_record(body, 1, "t", 2, "0" * 32)
    record = decode(line)
    assert (record.body, record.seq, record.digest) == (body, 2, digest)
    assert line.index(b"\n") == len(line) - 1
    random = Random(data)
    assert decode(line[: random.randrange(len(line) - 1)]) is None, "a torn line is no damage"
    changed = bytearray(line)
    changed[random.randrange(len(line))] ^= 1 << random.randrange(8)
    if isinstance(misread := decode(bytes(changed)), Record):
        assert misread.body == body


def outline(data):
    """A server may meet the file at any length, while it is written, and go on from there."""
    try:
        whole, spans = _outline(data, None)
    except ForeignRollout:
        return
    for before, after in pairwise(spans):
        assert (before.last + 1, before.end) == (after.first, after.start), "spans tile the file"
    seq, history = 0, []
    for span in spans:
        records = []
        for line in data[span.start : span.end].split(b"\n"):
            if isinstance(record := decode(line), Record) and record.seq > seq:
                records.append(record)
                seq = record.seq
        assert len(records) == span.records
        if records and span.turn_id:
            turn_from(span.turn_id, records)
        history += records
    model_context(history, origin="")
    if all(span.records == span.last - span.first + 1 for span in spans):
        with suppress(ForeignRollout):
            early, _ = _outline(data[: Random(data).randrange(len(data) + 1)], None)
            is_sound = not early.last_span or early.last_span.digest in (r.digest for r in history)
            if is_sound and data[early.scanned - 1 : early.scanned] == b"\n":
                assert _outline(data, early)[0] == whole


def patches(data):
    text = data.decode(errors="replace")
    with suppress(ToolError):
        operations = syntax.parse(text)
        if "\r" not in text:
            assert syntax.parse(text.replace("\n", "\r\n")) == operations
        for update in filter(lambda each: isinstance(each, syntax.Update), operations):
            for before in (b"", data, PATCHED_FILE):
                with suppress(ToolError):
                    apply_hunks(update.path, before, update.hunks)


def diffs(data):
    """Numbers make each line's place plain, since a patch finds it by its text."""
    texts = data.decode(errors="replace").replace("\r", "").split("\n")
    numbered = [f"{number}: {text}\n".encode() for number, text in enumerate(texts)]
    random = Random(data)
    before, after = (
        b"top\n" + b"".join(line for line in numbered if random.random() < 0.8) for _ in range(2)
    )
    if hunks := unified_hunks(before, after).decode():
        for body in (hunks, re.sub("(?m)^@@.*", "@@", hunks)):
            (update,) = syntax.parse(f"*** Begin Patch\n*** Update File: f\n{body}*** End Patch")
            assert apply_hunks("f", before, update.hunks) == after
    assert bool(hunks) == (before != after)


def json_text(data):
    try:
        value = jsontext.loads(data)
    except ValueError:
        return
    if not jsontext.is_deeper_than(value, 128):
        assert jsontext.loads(jsontext.dumps(value)) == value


PROPERTIES = {
    each.__name__: each for each in (framing, json_text, events, lines, outline, patches, diffs)
}


def _pieces(data):
    """Drawn from the data, so that one input always fails in the same way."""
    random, start = Random(data), 0
    while start < len(data):
        size = random.choice((0, 1, 1, 2, 3, 8, 64))
        yield data[start : start + size]
        start += size


def _fed(parser, chunks):
    return [value for chunk in chunks for value in parser.feed(chunk)] + parser.finish()


def _outline(data, base):
    outliner = Outliner(base or Summary(Header(THREAD_ID, THREAD_ID, 0, {})))
    for line in re.findall(rb"[^\n]*\n|[^\n]+", data[base.scanned if base else 0 :]):
        outliner.feed(line)
    summary = outliner.finish()
    return summary, [span for span, _ in outliner.spans.values()]
