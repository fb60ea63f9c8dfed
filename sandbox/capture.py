"""Reads a container's output stream in bounded memory."""

HEAD_BYTES = 12 << 20
TAIL_BYTES = 4 << 20
FRAME_HEADER = 8


class Capture:
    """Unpacks the engine's frames, keeps the head and tail, and spots PID 1's report."""

    def __init__(self, token: bytes) -> None:
        self.size = 0
        self.reported: int | None = None
        self._token = token
        self._undecoded = b""
        self._kept = bytearray()

    def feed(self, data: bytes) -> None:
        data, start, before = self._undecoded + data, 0, len(self._kept)
        while len(data) - start >= FRAME_HEADER:
            end = start + FRAME_HEADER + int.from_bytes(data[start + 4 : start + FRAME_HEADER])
            if end > len(data):
                break
            self._kept += data[start + FRAME_HEADER : end]
            start = end
        self._undecoded = data[start:]
        self.size += len(self._kept) - before
        self._take_report(max(0, before - len(self._token) - 3))
        if len(self._kept) > HEAD_BYTES + 2 * TAIL_BYTES:
            del self._kept[HEAD_BYTES:-TAIL_BYTES]

    def _take_report(self, search_from: int) -> None:
        at = self._kept.find(self._token, search_from)
        digits = self._kept[at + len(self._token) :][:3] if at >= 0 else b""
        if len(digits) == 3 and digits.isdigit():
            self.reported = int(digits)
            self.size -= len(self._kept) - at
            del self._kept[at:]

    def output(self) -> bytes:
        if self.size == len(self._kept):
            return bytes(self._kept)
        gap = f"\n[{self.size - len(self._kept):,} bytes were not kept]\n".encode()
        return b"".join((self._kept[:HEAD_BYTES], gap, self._kept[HEAD_BYTES:]))
