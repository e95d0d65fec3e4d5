"""What a kubelet does with a pod's exclusive CPUs, reckoned in counts for each cell."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from operator import add, sub

from lahar.api.cpusets import BEST_EFFORT, SINGLE_NUMA_NODE, Pins, cpus_kept
from lahar.scheduling.plugins.numa.reports import Cpus, Layout

MOST_CASES = 256  # That any one search keeps apart.
_REMEMBERED = 16384


def plus(one: Cpus, other: Cpus) -> Cpus:
    return tuple(map(add, one, other))


def minus(one: Cpus, other: Cpus) -> Cpus:
    return tuple([max(left, 0) for left in map(sub, one, other)])


@lru_cache(maxsize=_REMEMBERED)
def admit(layout: Layout, free: Cpus, pins: Pins) -> tuple[Cpus, ...]:
    """All that the pod may come to keep. Empty if the kubelet might reject it."""
    cases = [(free, (0,) * len(free))]  # What is free, and what init containers have passed on.
    for cpus, is_passed_on in pins:
        after: dict[tuple[Cpus, Cpus], None] = {}
        for left, spare in cases:
            usable = plus(left, spare)
            if not (cells := _best_hint(layout, usable, spare, cpus)):
                return ()
            most = 1 if layout.policy == BEST_EFFORT and not any(spare) else MOST_CASES
            for taken in islice(_takes(layout, usable, cells, cpus), most):
                fresh = minus(taken, spare)
                passed = plus(spare, fresh) if is_passed_on else minus(spare, taken)
                after[minus(left, fresh), passed] = None
        cases = list(after)[:MOST_CASES]
    return tuple({minus(free, left): None for left, _ in cases})


def force(free: Cpus, pins: Pins) -> Cpus:
    """For a pod that runs where `admit` says that it could not."""
    return next(_splits(free, min(cpus_kept(pins), sum(free))))


@lru_cache(maxsize=_REMEMBERED)
def left_by(
    layout: Layout, taken: Cpus, gone: Pins, staying: tuple[Pins, ...], unowned: int
) -> tuple[Cpus, ...]:
    """What may stay taken when one of some pods goes, and only their sum in each cell is known."""
    pieces = _pieces(layout, [gone])
    loose = min(cpus_kept(gone) - sum(pieces), sum(taken))
    if layout.policy == BEST_EFFORT:
        return (minus(taken, force(taken, gone)),)  # Only the total decides who is admitted.
    cases = {taken}
    for piece in pieces:
        cases = {each for case in islice(cases, MOST_CASES) for each in _without(case, piece)}
    lefts = (minus(case, each) for case in cases for each in _splits(case, loose))
    found = list(islice(lefts, MOST_CASES))
    possible = {each for each in found if could_hold(layout, each, staying)}
    if not possible or len(found) == MOST_CASES:
        return (at_most(taken, staying, unowned),)
    return tuple(possible)


def at_most(taken: Cpus, staying: Iterable[Pins], unowned: int) -> Cpus:
    """As if those who stay were in every cell."""
    most = unowned + sum(map(cpus_kept, staying))
    return tuple([min(count, most) for count in taken])


def could_hold(layout: Layout, taken: Cpus, pods: Sequence[Pins]) -> bool:
    """Whether these CPUs could be those pods', among others. It errs toward yes."""
    return sum(map(cpus_kept, pods)) <= sum(taken) and _packs(
        tuple(sorted(taken)), _pieces(layout, pods)
    )


@lru_cache(maxsize=_REMEMBERED)
def _packs(taken: Cpus, pieces: tuple[int, ...]) -> bool:
    cases = {taken}
    for piece in pieces:
        cases = {tuple(sorted(each)) for case in cases for each in _without(case, piece)}
        if len(cases) > MOST_CASES:
            break
    return bool(cases)


def _pieces(layout: Layout, pods: Iterable[Pins]) -> tuple[int, ...]:
    """The pods' CPUs that must lie within one cell each, largest first."""
    pieces: list[int] = []
    for pins in () if layout.policy == BEST_EFFORT else pods:
        if not any(pin.is_passed_on for pin in pins):
            pieces += (pin.cpus for pin in pins)
        elif all(pin.is_passed_on for pin in pins[:-1]):
            pieces.append(cpus_kept(pins))
    return tuple(sorted((n for n in pieces if n <= max(layout.sizes)), reverse=True))


def _without(case: Cpus, piece: int) -> Iterator[Cpus]:
    for cell, count in enumerate(case):
        if count >= piece:
            yield (*case[:cell], count - piece, *case[cell + 1 :])


def _best_hint(layout: Layout, usable: Cpus, spare: Cpus, cpus: int) -> list[int]:
    """The fewest cells that have the CPUs and all that were passed on; of those, the lowest."""
    chosen = [cell for cell, count in enumerate(spare) if count]
    others = [cell for cell, count in enumerate(spare) if not count]
    lacking = cpus - sum(usable[cell] for cell in chosen)
    if cpus > sum(usable):
        return []
    more = _fewest([usable[cell] for cell in others], lacking)
    # A hint is preferred if it is as narrow as it would be on an empty node with nothing reserved.
    widest = 1 if layout.policy == SINGLE_NUMA_NODE else _fewest(layout.sizes, cpus)
    if len(chosen) + more > widest and layout.policy != BEST_EFFORT:
        return []
    while more:
        cell = others.pop()
        if sum(sorted([usable[each] for each in others], reverse=True)[:more]) < lacking:
            chosen.append(cell)
            more, lacking = more - 1, lacking - usable[cell]
    return sorted(chosen)


def _fewest(counts: Sequence[int], wanted: int) -> int:
    for taken, count in enumerate(sorted(counts, reverse=True)):
        if wanted <= 0:
            return taken
        wanted -= count
    return len(counts)


def _takes(layout: Layout, usable: Cpus, cells: list[int], cpus: int) -> Iterator[Cpus]:
    """Idle cells are taken whole. Where the rest comes from depends on cores and sockets."""
    within = tuple([count * (cell in cells) for cell, count in enumerate(usable)])
    idle = [cell for cell in cells if usable[cell] == layout.sizes[cell]]
    is_even = len({layout.sizes[cell] for cell in cells}) == 1
    if not is_even or len(cells) == 1:
        idle = []
    elif len(idle) == len(cells):
        idle = idle[:1] if len(cells) == 2 else []
    whole = tuple([count * (cell in idle) for cell, count in enumerate(usable)])
    if sum(whole) > cpus:
        whole = (0,) * len(usable)
    for rest in _splits(minus(within, whole), cpus - sum(whole)):
        yield plus(whole, rest)


def _splits(within: Cpus, cpus: int) -> Iterator[Cpus]:
    """Every way to take that many; first the one that begins with the lowest cells."""
    if not cpus:
        yield (0,) * len(within)
        return
    least = max(cpus - sum(within[1:]), 0)
    for first in range(min(within[0], cpus), least - 1, -1):
        for rest in _splits(within[1:], cpus - first):
            yield (first, *rest)
