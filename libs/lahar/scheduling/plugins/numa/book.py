"""All that may be true of one node's exclusive CPUs.

A Numatopology comes late, and does not say which pod has which CPUs. Nor is it known in which order
a kubelet admits pods that come together. So the book keeps every case that fits what has been seen,
and a pod may come only if it is admitted in all of them.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from lahar.api.cpusets import BEST_EFFORT, Pins, cpus_kept
from lahar.scheduling.plugins.numa import kubelet
from lahar.scheduling.plugins.numa.kubelet import MOST_CASES, minus, plus
from lahar.scheduling.plugins.numa.reports import Cpus, Layout

Member = tuple[str, Pins]  # A pod's UID, and its pins, which a resize changes.
Line = tuple[Pins, ...]  # The pods that the kubelet has yet to admit, sorted.

_MOST_STEPS, _MOST_STATES = 64, 4 * MOST_CASES


class _Case(NamedTuple):
    taken: tuple[Cpus, ...]  # By each party.
    line: Line = ()

    @property
    def total(self) -> Cpus:
        return tuple(map(sum, zip(*self.taken, strict=True)))


class Outlook(NamedTuple):
    """All of a book that decides about one more pod. Nodes in the same state have equal ones."""

    layout: Layout
    cases: frozenset[tuple[Cpus, Line]]  # What is free, and who is still to be admitted.


class Book:
    """A party is pods whose CPUs are known only as a sum: those that came together.

    The first party has the pods that the book began with, and the CPUs that no known pod explains.
    Only the last can have pods in the line. A case stands also for all that it may have led to.
    """

    def __init__(self, layout: Layout, taken: Cpus) -> None:
        self.layout = layout
        self.unowned = sum(taken)
        self.members: dict[Member, bool] = {}  # Whether each is known to have been admitted.
        self._parties: list[tuple[Member, ...]] = [()]
        self._cases = {_Case((taken,))}
        # Oldest first: what a report that was overtaken on its way could show.
        self._past: deque[set[Cpus]] = deque(maxlen=_MOST_STEPS)

    @property
    def is_certain(self) -> bool:
        return len(self._cases) == 1 and not next(iter(self._cases)).line

    def outlook(self, absent: Collection[Member] = (), coming: Iterable[Pins] = ()) -> Outlook:
        book, room, more = self._without(absent) if absent else self, self.layout.room, (*coming,)
        cases = ((minus(room, each.total), _lined(each.line + more)) for each in book._cases)
        return Outlook(self.layout, frozenset(cases))

    def adopt(self, member: Member) -> bool:
        """Take a pod for the owner of CPUs that had none. Returns False if it cannot be."""
        size, pods = cpus_kept(member[1]), _pins_of([*self._parties[0], member])
        fitting = {c for c in self._cases if kubelet.could_hold(self.layout, c.taken[0], pods)}
        if size > self.unowned or not fitting:
            return False
        self._parties[0] += (member,)
        self.members[member], self.unowned, self._cases = True, self.unowned - size, fitting
        return True

    def arrive(self, member: Member) -> None:
        cases, nothing = self._cases, (0,) * len(self.layout.room)
        if not any(case.line for case in cases):
            self._parties.append(())
            cases = {_Case((*case.taken, nothing)) for case in cases}
        self._parties[-1] += (member,)
        self.members[member] = False
        self._become({_Case(case.taken, _lined((*case.line, member[1]))) for case in cases})

    def note_admitted(self, member: Member) -> None:
        self.members[member], pins = True, member[1]
        most = self._unadmitted(pins)
        if all(case.line.count(pins) <= most for case in self._cases):
            return
        self._unfold()
        fitting = {case for case in self._cases if case.line.count(pins) <= most}
        self._note_past(self._cases - fitting)
        self._become(fitting or {self._forced(case, pins) for case in self._cases})

    def leave(self, member: Member, *, was_never_sent: bool = False) -> None:
        self._unfold()
        self._note_past(self._cases)
        self._remove(member, was_never_sent)

    def hear(self, taken: Cpus) -> bool | None:
        """Whether a report fits the present. None if it could be of the past."""
        for step, totals in enumerate(self._past):
            if taken in totals:
                for _ in range(step):
                    self._past.popleft()
                return None
        return self.hear_as_current(taken)

    def hear_as_current(self, taken: Cpus) -> bool:
        self._past.clear()
        self._unfold()
        if fitting := {case for case in self._cases if case.total == taken}:
            self._become(fitting)
        return bool(fitting)

    def _without(self, absent: Collection[Member]) -> "Book":
        book = copy(self)
        book.members, book._parties = dict(self.members), list(self._parties)
        if len(absent) == len(self.members) and not self.unowned:
            book._cases = {_Case(((0,) * len(self.layout.room),))}
            return book
        for member in absent:
            book._unfold()
            book._remove(member, was_never_sent=False)
        return book

    def _remove(self, member: Member, was_never_sent: bool) -> None:
        index = next(i for i, party in enumerate(self._parties) if member in party)
        is_last, pins = index == len(self._parties) - 1, member[1]
        self._parties[index] = tuple([each for each in self._parties[index] if each != member])
        may_be_in_line = not self.members.pop(member) and is_last
        waiting = [case for case in self._cases if may_be_in_line and pins in case.line]
        cases = {_Case(case.taken, _less(case.line, [pins])) for case in waiting}
        if not (cases and was_never_sent):
            most = self._unadmitted(pins)
            admitted = [case for case in self._cases if case.line.count(pins) <= most]
            after = {each for case in admitted for each in self._vacated(case, index, pins)}
            if len(after) > _MOST_STATES:
                after = {each for case in admitted for each in self._vacated(case, index, None)}
            cases |= after
        if index and not self._parties[index]:
            del self._parties[index]
            cases = {_Case(c.taken[:index] + c.taken[index + 1 :], c.line) for c in cases}
        self._become(cases)

    def _vacated(self, case: _Case, index: int, gone: Pins | None) -> Iterator[_Case]:
        """Without `gone`, it gives one case that overstates all of them."""
        staying, taken = _pins_of(self._parties[index]), case.taken[index]
        unowned = 0 if index else self.unowned
        if index == len(self._parties) - 1:
            staying = _less(staying, case.line)
        if gone and (staying or unowned):
            lefts = kubelet.left_by(self.layout, taken, gone, staying, unowned)
        else:
            lefts = (kubelet.at_most(taken, staying, unowned),)
        for left in lefts:
            yield _Case((*case.taken[:index], left, *case.taken[index + 1 :]), case.line)

    def _become(self, cases: set[_Case]) -> None:
        if len(cases) > MOST_CASES and len(self._parties) > 2:
            # Forgetting who has what makes fewer cases, and rules none out.
            *earlier, last = self._parties
            self._parties = [tuple(chain(*earlier)), last]
            cases = {_Case((_Case(c.taken[:-1]).total, c.taken[-1]), c.line) for c in cases}
        if len(cases) > _MOST_STATES:
            cases = set(sorted(cases, key=lambda case: (-len(case.line), case))[:_MOST_STATES])
        self._cases = cases

    def _unfold(self) -> None:
        """Add all that the kubelet may have made of the cases by now."""
        unseen = sorted(case for case in self._cases if case.line)
        self._cases = found = set(self._cases)
        while unseen and len(found) < 2 * _MOST_STATES:
            case = unseen.pop()
            free = minus(self.layout.room, case.total)
            for pins in _next_in(case.line, self.layout):
                for kept in kubelet.admit(self.layout, free, pins):
                    if (after := _admitted(case, pins, kept)) not in found:
                        found.add(after)
                        unseen.append(after)

    def _forced(self, case: _Case, pins: Pins) -> _Case:
        free = minus(self.layout.room, case.total)
        kept, *_ = kubelet.admit(self.layout, free, pins) or [kubelet.force(free, pins)]
        return _admitted(case, pins, kept)

    def _unadmitted(self, pins: Pins) -> int:
        return sum(each[1] == pins and not self.members[each] for each in self._parties[-1])

    def _note_past(self, cases: Collection[_Case]) -> None:
        if cases:
            self._past.append({case.total for case in cases})


def book_from(layout: Layout, taken: Cpus, shown: Mapping[Member, bool]) -> Book:
    """`shown` has the pods that a report could show, oldest first, with whether each has run."""
    book = Book(layout, taken)
    for member in filter(shown.get, shown):
        book.adopt(member)
    # One that has yet to run is taken to be shown only if that leaves nothing unexplained.
    bolder = Book(layout, taken)
    for member in dict.fromkeys([*book.members, *shown]):
        bolder.adopt(member)
    return book if bolder.unowned else bolder


@lru_cache(maxsize=16384)
def cells_for(outlook: Outlook, pins: Pins) -> int:
    """The most cells that the pod would span. 0 if it, or one in the line, might be rejected."""
    unseen = sorted({(free, _lined((*line, pins))) for free, line in outlook.cases})
    is_roomy = all(_suits_any_order(*case) for case in unseen)
    if is_roomy and len(pins) == 1:
        return 1
    if outlook.layout.policy == BEST_EFFORT:
        is_roomy = all(sum(pin.cpus for pin in chain(*line)) <= sum(free) for free, line in unseen)
    found, cells = set(unseen), 0
    while unseen:
        if len(found) > _MOST_STATES:
            return max(cells, 1) if is_roomy else 0
        free, line = unseen.pop()
        for first in _next_in(line, outlook.layout):
            if not (ways := kubelet.admit(outlook.layout, free, first)):
                return 0
            for kept in ways:
                if first == pins:
                    cells = max(cells, len(kept) - kept.count(0))
                if (after := (minus(free, kept), _less(line, [first]))) not in found:
                    found.add(after)
                    unseen.append(after)
    return cells


def _suits_any_order(free: Cpus, line: Line) -> bool:
    """Whether some cell must be left for the largest container, however the others are spread."""
    pins = list(chain(*line))
    largest, total = max(pin.cpus for pin in pins), sum(pin.cpus for pin in pins)
    to_shut_it_out = sum(max(count - largest + 1, 0) for count in free)
    return total - largest < to_shut_it_out and not any(pin.is_passed_on for pin in pins)


def _next_in(line: Line, layout: Layout) -> Iterable[Pins]:
    """Under best-effort, order decides only how many of an init container's CPUs are used again."""
    minds_order = layout.policy != BEST_EFFORT or any(pin.is_passed_on for pin in chain(*line))
    return dict.fromkeys(line) if minds_order else line[:1]


def _admitted(case: _Case, pins: Pins, kept: Cpus) -> _Case:
    return _Case((*case.taken[:-1], plus(case.taken[-1], kept)), _less(case.line, [pins]))


def _pins_of(members: Iterable[Member]) -> Line:
    return _lined(pins for _, pins in members)


def _lined(pods: Iterable[Pins]) -> Line:
    return tuple(sorted(pods))


def _less(line: Line, gone: Iterable[Pins]) -> Line:
    left = list(line)
    for pins in gone:
        left.remove(pins)
    return tuple(left)
