"""The search for a domain for the whole gang, and inside it one for each part.

The same search places pods, clears room for them and chooses what to hold. Only its site differs.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

from lahar.scheduling.arrays import Mask
from lahar.scheduling.placer import Placer
from lahar.scheduling.records import Pod
from lahar.scheduling.shapes import Shape
from lahar.scheduling.state import ClusterState
from lahar.scheduling.topology.brief import Brief, Crew
from lahar.scheduling.topology.prospects import Steps
from lahar.scheduling.topology.surveyor import Surveyor
from lahar.scheduling.transaction import Transaction

Undo = Callable[[], None]

# Unlike parts make it bin packing, so the search ends after this many failed attempts.
_SETBACKS, _SETBACKS_A_DOMAIN = 512, 4


class Site:
    """The room that is free now. A subclass may count on more."""

    is_free = True  # Then closeness costs nothing, and is worth seeking below the bound too.

    def __init__(self, placer: Placer, transaction: Transaction) -> None:
        self.placer = placer
        self.transaction = transaction

    def steps_for(self, pods: Sequence[Pod]) -> Steps | None:
        """How more room for these like pods could be had."""
        return None

    def fill(self, pods: Sequence[Pod], within: Mask | None) -> int:
        """Place the first of these like pods, and return how many."""
        return self.placer.place(pods, self.transaction, within)

    def mark(self) -> Undo:
        count = len(self.transaction.seats)
        return lambda: self.transaction.roll_back_to(count)


@dataclass(slots=True)
class _Turn:
    crew: Crew
    undo: Undo
    choices: Iterator[int]
    choice: Hashable = None  # Equal for those that leave the later crews the same room.


class Arranger:
    """It runs once. If it succeeds, the pods are placed in the site's transaction."""

    def __init__(self, brief: Brief, state: ClusterState, site: Site) -> None:
        self.has_tried = False  # Whether any domain had the room, by counting.
        self._brief = brief
        self._domains = brief.domains
        self._site = site
        self._surveyor = Surveyor(brief, state, site.placer, site.steps_for)
        self._setbacks_left = _SETBACKS + _SETBACKS_A_DOMAIN * len(brief.domains)

    def run(self) -> bool:
        crews = sorted(self._brief.crews, key=self._urgency)
        # The strictest may crowd out a larger shape, or come before the pods that it must join.
        is_mixed = len(crews) > 1 and len(self._brief.whole.pods) > 1
        for home in self._surveyor.for_whole():
            self.has_tried, cells = True, self._domains.cells_in(home)
            if self._settle(crews, cells) or (is_mixed and self._settle(crews[::-1], cells)):
                return True
            if self._setbacks_left < 0:
                break
        return False

    def _urgency(self, crew: Crew) -> tuple[float, ...]:
        if not crew.bound:
            return (2,)
        allowed = self._domains.reach(crew.bound).allowed
        widest = self._domains.tiers[allowed].max(initial=0)
        return not crew.is_hard, widest, not len(crew.anchors), -crew.size

    def _settle(self, crews: list[Crew], cells: Mask) -> bool:
        """Depth first. If it fails, nothing is left placed."""
        undo_all = self._mark()
        turns: list[_Turn] = []
        dead_ends: set[Hashable] = set()
        refused: set[tuple[Hashable, int]] = set()  # Room only shrinks until a turn is taken back.
        while len(turns) < len(crews):
            crew = crews[len(turns)]
            ranked = self._surveyor.for_crew(crew, cells) if crew.part else [self._domains.root]
            turns.append(_Turn(crew, self._mark(), iter(ranked)))
            while not self._take_turn(turns, cells, dead_ends, refused):
                turns.pop()
                self._setbacks_left -= 1
                if not turns or self._setbacks_left < 0:
                    undo_all()
                    return False
                dead_ends.add(_position(turns))
                refused.clear()
                turns[-1].undo()
        return True

    def _take_turn(
        self,
        turns: list[_Turn],
        cells: Mask,
        dead_ends: set[Hashable],
        refused: set[tuple[Hashable, int]],
    ) -> bool:
        turn, domains = turns[-1], self._domains
        crew = turn.crew
        # Like pods differ by their volumes, so one crew's refusal says nothing of another's.
        likeness = crew if any(shape.has_claims for shape in crew.pods) else crew.kind
        for domain in turn.choices:
            top = domains.reach(crew.bound).top_of.item(domain) if crew.bound else domain
            turn.choice = likeness, top
            if (likeness, domain) in refused or (dead_ends and _position(turns) in dead_ends):
                continue
            if self._place(crew, domain, cells & domains.cells_in(domain)):
                return True
            refused.add((likeness, domain))
            self._setbacks_left -= 1
            if self._setbacks_left < 0:
                break
        return False

    def _place(self, crew: Crew, domain: int, cells: Mask) -> bool:
        """On as few leaves as it can. If that fails, wherever in the cells the scores say."""
        undo, shapes = self._mark(), list(crew.pods)
        is_bound = bool(crew.bound or self._brief.whole.bound)
        within = cells[self._domains.cell_of] if is_bound else None
        if is_bound and self._site.is_free and not self._domains.is_leaf[domain]:
            if all(self._fill_leaves(crew, shape, cells, within) for shape in shapes):
                return True
            undo()
        for order in (shapes, shapes[::-1])[: len(shapes)]:
            if all(self._fill(crew.pods[each], within) == len(crew.pods[each]) for each in order):
                return True
            undo()
        return False

    def _fill_leaves(self, crew: Crew, shape: Shape, cells: Mask, within: Mask | None) -> bool:
        domains, pods = self._domains, crew.pods[shape]
        seen: set[int] = set()
        while pods:
            leaves = self._surveyor.leaves_for(shape, cells, len(pods) if crew.part else None)
            if (leaf := next((each for each in leaves if each not in seen), None)) is None:
                return self._fill(pods, within) == len(pods)
            seen.add(leaf)
            pods = pods[self._fill(pods, (cells & domains.cells_in(leaf))[domains.cell_of]) :]
        return True

    def _fill(self, pods: Sequence[Pod], within: Mask | None) -> int:
        seats = self._site.transaction.seats
        before, placed = len(seats), self._site.fill(pods, within)
        self._surveyor.note(seats[before:], 1)
        return placed

    def _mark(self) -> Undo:
        seats, undo_at_site = self._site.transaction.seats, self._site.mark()
        count = len(seats)

        def undo() -> None:
            self._surveyor.note(seats[count:], -1)
            undo_at_site()

        return undo


def _position(turns: list[_Turn]) -> Hashable:
    """Like crews that have swapped domains have got no further."""
    return frozenset(Counter(turn.choice for turn in turns).items())
