"""Server-sent events, parsed from chunks that may be split anywhere."""

from threadfork import limits


class EventTooLarge(Exception):
    pass


class SseParser:
    """Gives each event's data. Model APIs repeat the event's name there, so it is not kept."""

    def __init__(self, max_bytes: int = limits.SSE_EVENT_BYTES) -> None:
        self._max_bytes = max_bytes
        self._partial = bytearray()
        self._data: list[bytes] = []
        self._data_bytes = 0
        self._after_cr = False
        self._first_line = True

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        split_crlf = self._after_cr and chunk.startswith(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        chunk = chunk[1:] if split_crlf else chunk
        *lines, rest = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        if lines:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
            if self._first_line:
                lines[0], self._first_line = lines[0].removeprefix(b"\xef\xbb\xbf"), False
        self._partial += rest
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
                self._data_bytes += len(line)
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data, self._data_bytes = [], 0
        if self._data_bytes + len(self._partial) > self._max_bytes:
            raise EventTooLarge
        return events

    def finish(self) -> list[bytes]:
        """A last event that lacks its blank line, as some servers send it."""
        return self.feed(b"\n\n\n")
