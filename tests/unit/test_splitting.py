"""The two stream parsers give the same result wherever their input is split."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadfork.models.stream import EventTooLarge, SseParser
from threadfork.rpc.transports.stream import LineSplitter, Oversized


def fed(parser, chunks):
    return [value for chunk in chunks for value in parser.feed(chunk)] + parser.finish()


def splits(data):
    yield [bytes([byte]) for byte in data]
    for position in range(len(data) + 1):
        yield [data[:position], data[position:]]


def test_events_are_found_with_any_line_ending():
    data = b"\xef\xbb\xbfdata: a\n\n: ping\r\n\r\nevent: x\r\ndata:b\r\ndata:  c\r\n\r\n"
    data += b"data: d\r\rdata: e"
    for chunks in splits(data):
        assert fed(SseParser(), chunks) == [b"a", b"b\n c", b"d", b"e"]


def test_an_endless_event_is_refused():
    for endless in (b"data: " + b"x" * 20, b"data: x\n" * 5):
        with pytest.raises(EventTooLarge):
            SseParser(max_bytes=16).feed(endless)


def test_lines_are_found_and_a_long_one_is_refused_once():
    data = b"\xef\xbb\xbfone\r\n\n \r\n12345678\n123456789abcdef\nlast"
    for chunks in splits(data):
        frames = fed(LineSplitter(max_bytes=8), chunks)
        assert frames == [b"one", b"12345678", Oversized(b"12345678"), b"last"]


@given(st.lists(st.sampled_from([b"data:", b" ", b"x", b"\r", b"\n", b"\r\n", b":", b""])))
def test_any_input_reads_the_same_in_pieces_as_whole(chunks):
    for make in (SseParser, lambda: LineSplitter(max_bytes=6)):
        assert fed(make(), chunks) == fed(make(), [b"".join(chunks)])
