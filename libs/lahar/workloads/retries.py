"""Backing off from writes that the API server refuses, since no change will say when to retry."""

from collections.abc import Hashable
from typing import Generic, NamedTuple, TypeVar

from lahar.api.changes import Write
from lahar.api.work_queue import WorkQueue

Key = TypeVar("Key", bound=Hashable)

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0


class Setback(NamedTuple):
    write: Write
    message: str
    attempts: int
    until: float


class Retries(Generic[Key]):
    """Knows which key each write of the last step was for, and wakes that key when it is time."""

    def __init__(self, work: WorkQueue[Key]) -> None:
        self._work = work
        self._written: dict[Key, list[Write]] = {}
        self._authors: dict[int, Key] | None = None
        self._setbacks: dict[Key, Setback] = {}
        self._on_trial: set[Key] = set()  # Tried again in the last step, and not refused yet.

    def begin_step(self) -> None:
        for key in self._on_trial:
            self.forgive(key)
        self._written, self._authors, self._on_trial = {}, None, set()

    def setback_of(self, key: Key) -> Setback | None:
        """It stays until a retry has gone through."""
        return self._setbacks.get(key)

    def holds_back(self, key: Key, now: float) -> bool:
        setback = self._setbacks.get(key)
        if not setback or now >= setback.until:
            return False
        self._work.add_at(key, setback.until)
        return True

    def note(self, key: Key, writes: list[Write], now: float) -> list[Write]:
        """Unless the key is held back, these must be all that it needs."""
        if writes:
            self._written[key] = writes
        if key in self._setbacks and not self.holds_back(key, now):
            if writes:
                self._on_trial.add(key)
            else:
                self.forgive(key)
        return writes

    def refused(self, write: Write, message: str, now: float) -> Key | None:
        """The key that this sets back. None for another's write, or a second of the same key."""
        if self._authors is None:
            self._authors = {id(each): key for key, own in self._written.items() for each in own}
        key = self._authors.get(id(write))
        if key is None or self._written.pop(key, None) is None:
            return None
        self._on_trial.discard(key)
        attempts = earlier.attempts + 1 if (earlier := self._setbacks.get(key)) else 1
        pause = min(_FIRST_PAUSE * 2 ** min(attempts - 1, 16), _LONGEST_PAUSE)
        self._setbacks[key] = Setback(write, message, attempts, now + pause)
        self._work.add(key)
        return key

    def forgive(self, key: Key) -> None:
        if self._setbacks.pop(key, None):
            self._work.add(key)
