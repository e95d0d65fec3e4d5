"""The queues at one moment, as the trees below root. Only what is asked about is worked out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from lahar.api.names import ROOT_QUEUE
from lahar.api.objects import Json
from lahar.api.queue_tree import Terms, overdrafts_in, terms_of
from lahar.api.queues import parent_of

DEEPEST = 5


class Bound(NamedTuple):
    """One of a queue's amounts, as a limit on what is below it."""

    owner: str
    field: str
    resource: str


class Excess(NamedTuple):
    bound: Bound
    allowed: int
    field: str  # Of the queues below.
    asked: int
    by: str = ""  # For a capability, whose. The other fields are sums.

    @property
    def subject(self) -> tuple[str, ...]:
        """Equal for the same fault before an edit and after it."""
        return (self.by, self.bound.resource) if self.by else (*self.bound, self.field)

    @property
    def size(self) -> int:
        return self.asked - self.allowed


class Forest:
    def __init__(self, queues: Mapping[str, Json]) -> None:
        self.queues = queues
        self._terms: dict[str, Terms] = {}
        self._excesses: dict[str, dict[tuple[str, ...], Excess]] = {}

    @cached_property
    def children(self) -> Mapping[str, list[str]]:
        children = defaultdict(list)
        for name, queue in self.queues.items():
            if name != ROOT_QUEUE:
                children[parent_of(queue)].append(name)
        return dict(children)

    def terms(self, name: str) -> Terms:
        if name not in self._terms:
            queue = self.queues.get(name, {})
            try:
                self._terms[name] = terms_of(queue)
            except ValueError:
                # It came in past admission, and the scheduler cannot read it either.
                self._terms[name] = Terms(parent_of(queue), {}, {}, {})
        return self._terms[name]

    def line(self, name: str) -> list[str]:
        """The queue and those above it, without root. It ends at a cycle, or one too deep."""
        line = [name]
        while len(line) <= DEEPEST:
            parent = parent_of(self.queues[line[-1]])
            if parent in (ROOT_QUEUE, *line) or parent not in self.queues:
                break
            line.append(parent)
        return line

    def levels(self, name: str) -> Iterator[list[str]]:
        """The queue, then its children, and so on, as far as queues may nest."""
        level, seen = [name], {name}
        for _ in range(DEEPEST + 1):
            if level:
                yield level
            level = [each for up in level for each in self.children.get(up, ()) if each not in seen]
            seen.update(level)

    def excesses_near(self, name: str) -> Mapping[tuple[str, ...], Excess]:
        """Those of the whole tree that the queue is in, by subject."""
        if name not in self.queues:
            return {}
        top = self.line(name)[-1]
        if (above := self.terms(top).parent) != ROOT_QUEUE and above in self.queues:
            return {}  # A cycle, or a tree that is too deep, has no top to reckon from.
        if top not in self._excesses:
            tree = {each: self.terms(each) for level in self.levels(top) for each in level}
            tree[top] = tree[top]._replace(parent=ROOT_QUEUE)
            found = (*_of_sums(tree), *_of_capabilities(tree))
            self._excesses[top] = {each.subject: each for each in found}
        return self._excesses[top]


def _of_sums(tree: Mapping[str, Terms]) -> Iterator[Excess]:
    for each in overdrafts_in(tree):
        bound = Bound(each.queue, each.bound, each.resource)
        yield Excess(bound, each.allowed, each.field, each.asked)


def _of_capabilities(tree: Mapping[str, Terms]) -> Iterator[Excess]:
    """Parents must come before their children."""
    tightest: dict[str, dict[str, tuple[int, str]]] = {ROOT_QUEUE: {}}
    for name, terms in tree.items():
        limits = tightest[name] = dict(tightest[terms.parent])
        for resource, asked in terms.capability.items():
            allowed, owner = limits.get(resource, (asked, name))
            if asked > allowed:
                yield Excess(
                    Bound(owner, "capability", resource), allowed, "capability", asked, name
                )
            else:
                limits[resource] = asked, name
