"""Going on with a container's log where an earlier stream ended. No I/O."""

import re

_LINE_OR_REST = re.compile(rb"[^\n]*\n|[^\n]+")
_STAMP = re.compile(rb"[0-9]{4}-[0-9T:.+Z-]{15,35} ")
_LONGEST_STAMP = 41


class LogPosition:
    """How far a log has been sent, by the timestamp that the kubelet puts before each line."""

    def __init__(self) -> None:
        self._stamp, self._sent = b"", 0  # Of the last line that was begun.
        self._is_replaying = False
        self._line: bytes | None = None  # The stamp of the line being read. None between lines.
        self._read = 0
        self._rest = b""

    def resume(self) -> dict[str, str]:
        """Get ready for a new stream, which starts with the whole second of the last line."""
        self._is_replaying, self._line, self._rest = bool(self._stamp), None, b""
        return {"sinceTime": self._stamp.decode().strip()} if self._stamp else {}

    def advance(self, data: bytes) -> bytes:
        """What has not been sent before, without its timestamps."""
        unseen, data, self._rest = [], self._rest + data, b""
        for piece in _LINE_OR_REST.findall(data):
            text = piece
            if self._line is None:
                stamp = _STAMP.match(piece)
                if not (stamp or piece.endswith(b"\n") or len(piece) > _LONGEST_STAMP):
                    self._rest = piece
                    break
                # A kubelet's own complaints come with no stamp.
                self._line, self._read = stamp[0] if stamp else b"", 0
                text = piece[len(self._line) :]
            unseen.append(self._unseen(self._line, text))
            if piece.endswith(b"\n"):
                self._line = None
        return b"".join(unseen)

    def _unseen(self, stamp: bytes, text: bytes) -> bytes:
        start, self._read = self._read, self._read + len(text)
        if not stamp:
            return text
        if self._is_replaying:
            if stamp < self._stamp or (stamp == self._stamp and self._read <= self._sent):
                return b""
            text = text[self._sent - start :] if stamp == self._stamp else text
        self._stamp, self._sent, self._is_replaying = stamp, self._read, False
        return text
