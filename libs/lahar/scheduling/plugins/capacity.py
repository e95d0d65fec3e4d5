"""capacity: a queue may borrow up to its capability, and gives back what is not `deserved`."""

from collections.abc import Hashable, Iterator, Sequence

from lahar.api.resources import Amounts
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.extension_points import Bid
from lahar.scheduling.records import Queue


class Capacity:
    """A queue has no opinion on a resource that it does not name. One that names zero has."""

    def __init__(self, arguments: Arguments) -> None:
        self._is_hierarchical = arguments.hierarchy
        self._priorities: dict[int, None] = {}  # That have a tree.

    def branches_of(self, queue: Queue) -> Sequence[Hashable]:
        """A queue's priority counts across the whole tree, so each priority has its own tree."""
        self._priorities[queue.priority] = None
        above = reversed(queue.ancestors) if self._is_hierarchical else ()
        return [(queue.priority, ancestor) for ancestor in above]

    def branches_under(self, parent: Queue) -> Sequence[Hashable]:
        return [(priority, parent) for priority in self._priorities]

    def branch_key(self, branch: Hashable) -> tuple[float, ...]:
        assert isinstance(branch, tuple)
        priority, ancestor = branch
        return -priority, *_share_of(ancestor)

    def queue_key(self, queue: Queue) -> tuple[float, ...]:
        return -queue.priority, *_share_of(queue)

    def entitles(self, bid: Bid) -> bool:
        """Whether it could reclaim from a near relative. Farther ones ask more of its ancestors."""
        for each in self._line(bid.queue):
            if (is_owed := _is_owed(each, bid)) is not None:
                return is_owed
        return False

    def has_borrowed(self, queue: Queue, request: Amounts, bid: Bid) -> bool:
        """Only the two branches below their common ancestor count."""
        theirs, ours = self._line(queue), self._line(bid.queue)
        verdicts = [_is_owed(each, bid) for each in ours if each not in theirs]
        if False in verdicts or True not in verdicts:
            return False
        return all(_is_above(each, request, bid) for each in theirs if each not in ours)

    def _line(self, queue: Queue) -> tuple[Queue, ...]:
        return (queue, *queue.ancestors) if self._is_hierarchical else (queue,)


def _deserved_by(queue: Queue) -> Iterator[tuple[str, int]]:
    for name, amount in (queue.guarantee | queue.deserved).items():
        most = queue.capability.get(name, amount)
        yield name, max(min(amount, most), queue.guarantee.get(name, 0))


def _share_of(queue: Queue) -> tuple[float, bool]:
    """One that deserves nothing counts as having all of it, and follows others that have."""
    shares = [
        queue.used(name) / amount if amount else 1.0
        for name, amount in _deserved_by(queue)
        if amount or queue.used(name)
    ]
    return max(shares, default=1.0), not shares


def _is_owed(queue: Queue, bid: Bid) -> bool | None:
    """None if the queue names nothing that is asked for."""
    over: set[str] = set()
    within: set[str] = set()
    for name, amount in _deserved_by(queue):
        if name in bid.asked:
            total = queue.used(name) + queue.held.get(name, 0) + bid.asked[name]
            (over if total > amount else within).add(name)
    if not over:
        return bool(within) or None
    # Two queues that are each above in what the other lacks would evict each other for ever.
    return bool(within & bid.scarce) and not over & bid.scarce and not bid.is_return


def _is_above(queue: Queue, request: Amounts, bid: Bid) -> bool:
    named = {name: amount for name, amount in _deserved_by(queue) if name in request}
    telling = (named.keys() & bid.scarce) or (named.keys() & bid.asked.keys())
    return not named or any(
        queue.used(name) + queue.held.get(name, 0) > named[name] for name in telling
    )
