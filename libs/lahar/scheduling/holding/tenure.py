"""How a gang's holds have fared, which decides when one lapses and when the next may come."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lahar.scheduling.records import Pod

# Rests are measured in horizons.
_FIRST_REST, _LONGEST_REST = 0.25, 16.0


@dataclass(slots=True)
class Tenure:
    since: float | None = None  # Which hold this is about.
    gained_at: float = 0.0
    looked_at: float = 0.0
    moved_at: float = 0.0  # When better nodes were last looked for.
    nodes_seen: int = -1
    is_outdated: bool = False
    should_move: bool = False
    excess: int = 0  # Over its queue's limit.
    stubborn: Collection["Pod"] = ()  # In the way of the last hold that lapsed.
    _in_the_way: Collection["Pod"] = ()
    _least_excess: int = 0
    _excess_at_lapse: int = 0
    _lapses: int = 0
    _horizons: int = 1

    def begin(self, since: float, now: float) -> None:
        self.since, self.gained_at = since, now
        self._in_the_way, self._least_excess = (), 0

    def note_look(self, nodes_version: int, now: float, *, may_move: bool) -> None:
        self.looked_at, self.nodes_seen, self.is_outdated = now, nodes_version, False
        if may_move:
            self.moved_at, self.should_move = now, False

    def has_gained(self) -> bool:
        return any(pod.is_gone for pod in self._in_the_way)

    def note_way(self, in_the_way: Collection["Pod"], now: float) -> None:
        if self.has_gained():
            self.gained_at = now
        self._in_the_way = in_the_way
        if any(pod.is_gone for pod in self.stubborn):
            self.stubborn = [pod for pod in self.stubborn if not pod.is_gone]
            self._wait_longer()

    def note_excess(self, excess: int, now: float) -> None:
        if excess < self._least_excess:
            self.gained_at = now
        if excess < self._excess_at_lapse:
            self._wait_longer()
        self.excess, self._least_excess = excess, min(self._least_excess or excess, excess)

    def lapses_at(self, horizon: float) -> float:
        return self.gained_at + horizon * self._horizons

    def lapse(self, horizon: float) -> float:
        """Returns how long to rest."""
        self.stubborn, self._excess_at_lapse = self._in_the_way, self.excess
        self._lapses += 1
        if not self.stubborn and not self.excess:
            self._wait_longer()
        return horizon * min(_FIRST_REST * 2.0 ** min(self._lapses - 1, 16), _LONGEST_REST)

    def _wait_longer(self) -> None:
        """Work that outlasted a hold has ended after all, so the horizon was too short for it.

        Without this, work that runs longer than the horizon could keep a gang out for ever.
        """
        self._horizons = 2 ** min(self._lapses, 16)
