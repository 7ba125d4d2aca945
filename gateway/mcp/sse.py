"""Server-sent events."""

KEEP_ALIVE = b": keep-alive\n\n"


def event(data: bytes) -> bytes:
    """`data` is one line, as compact JSON always is."""
    return b"event: message\ndata: %b\n\n" % data


class EventParser:
    """Takes a stream in pieces of any size. Remembers what is needed to resume it."""

    def __init__(self) -> None:
        self.last_id: str | None = None
        self.retry_seconds = 1.0
        self.restart()

    def restart(self) -> None:
        """Forget the half-read event of a stream that broke."""
        self.buffered = 0
        self._partial: list[bytes] = []
        self._data: list[bytes] = []
        self._id = self.last_id
        self._after_carriage_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes. Events without data are left out."""
        if self._after_carriage_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_carriage_return = chunk.endswith(b"\r")
        events = []
        for piece in chunk.splitlines(keepends=True):
            self._partial.append(piece)
            self.buffered += len(piece)
            if not piece.endswith((b"\n", b"\r")):
                break
            line = b"".join(self._partial).rstrip(b"\r\n").removeprefix(b"\xef\xbb\xbf")
            self._partial.clear()
            if line:
                self._read_field(line)
                continue
            if data := b"\n".join(self._data).strip():
                events.append(data)
            self._data.clear()
            self.buffered = 0
            self.last_id = self._id
        return events

    def _read_field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data.append(value)
        elif name == b"id" and b"\0" not in value:
            self._id = value.decode("latin-1") or None
        elif name == b"retry" and value.isdigit() and len(value) < 8:
            self.retry_seconds = int(value) / 1000
