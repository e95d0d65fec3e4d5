"""Reading a container's log while its shim writes and rotates it."""

from contextlib import suppress
from io import FileIO
from pathlib import Path

from lahar_node_runner.local.shim import log_segments

_CHUNK = 2**18


class LogReader:
    """Unless it follows, it reads no further than where the log ended when it was made."""

    def __init__(self, folder: Path, tail_lines: int | None, *, follow: bool) -> None:
        self._folder = folder
        self._file: FileIO | None = None
        self._segment = folder
        self._end: tuple[Path, int] | None = None
        segments = log_segments(folder)
        if not follow:
            self._end = (folder, 0)
            with suppress(IndexError, FileNotFoundError):
                self._end = (segments[-1], segments[-1].stat().st_size)
        if tail_lines is not None:
            self._seek_tail(segments, tail_lines)

    def read(self) -> bytes:
        """The next bytes, or none if there are no more for now."""
        while not self._end or (self._segment, self._file.tell() if self._file else 0) < self._end:
            # Listed first: once a later segment exists, this one is complete.
            later = [each for each in log_segments(self._folder) if each > self._segment]
            if self._file and (data := self._file.read(_CHUNK)):
                return data
            if not later:
                break
            with suppress(FileNotFoundError):
                self._open(later[0])
        return b""

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _open(self, segment: Path) -> FileIO:
        file = FileIO(segment)
        self.close()
        self._file, self._segment = file, segment
        return file

    def _seek_tail(self, segments: list[Path], lines: int) -> None:
        is_last = True
        for segment in reversed(segments):
            try:
                file = self._open(segment)
            except FileNotFoundError:
                return
            text = file.readall()
            if lines == 0:
                return
            # The break that ends the log does not begin another line.
            position = len(text) - (is_last and text.endswith(b"\n"))
            is_last = is_last and not text
            while (position := text.rfind(b"\n", 0, position)) >= 0:
                lines -= 1
                if lines == 0:
                    file.seek(position + 1)
                    return
            file.seek(0)
