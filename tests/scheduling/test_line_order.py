"""The order of waiting lines, against sorting them all afresh."""

import random
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from lahar.scheduling.line_order import LineOrder, Moves


@dataclass(eq=False)
class Queue:
    parent: "Queue | None"
    priority: int = 0
    share: int = 0

    @property
    def ancestors(self):
        return [self.parent, *self.parent.ancestors] if self.parent else []


@dataclass(eq=False)
class Line:
    queue: Queue
    orders: list = field(default_factory=list)

    def first(self):
        return (min(self.orders),), SimpleNamespace(queue=self.queue)


class TreeForEachPriority:
    def branches_of(self, queue):
        return [(queue.priority, each) for each in reversed(queue.ancestors)]

    def branches_under(self, parent):
        return [(0, parent), (1, parent)]

    def turn_of(self, gang):
        queue = gang.queue
        return tuple((-queue.priority, each.share) for each in [*queue.ancestors[::-1], queue])


class Room:
    """Each public method is something that can happen to a watch's lines."""

    def __init__(self, chance):
        self.chance, self.policy, self.moves = chance, TreeForEachPriority(), Moves()
        self.parents = [None]
        for _ in range(6):
            self.parents.append(Queue(chance.choice(self.parents)))
        self.leaves = [Queue(chance.choice(self.parents), n % 4 == 0) for n in range(15)]
        self.lines, self.order = [], LineOrder(self.policy, self.moves, [])

    def join(self, queue):
        line = self.chance.choice([Line(queue), *self.lines[:1]])
        line.orders.append(self.chance.random())
        if line not in self.lines:
            self.lines.append(line)
        self.order.add(line)

    def leave(self, _):
        if self.lines:
            line = self.chance.choice([self.order.best(), self.lines[0]])
            line.orders.remove(min(line.orders))
            if not line.orders:
                self.lines.remove(line)
                self.order.remove(line)

    def start(self, queue):
        """A key that rises is not announced."""
        for each in (queue, *queue.ancestors):
            each.share += 1

    def end(self, queue):
        for each in (queue, *queue.ancestors):
            each.share -= 2
        self.moves.note([queue, *queue.ancestors])

    def end_in_a_sibling_that_then_goes(self, queue):
        self.end(sibling := Queue(queue.parent, self.chance.choice([0, 1])))
        self.moves.forget([sibling])

    def reparent(self, queue):
        queue.parent = self.chance.choice(self.parents)
        self.moves.note([queue])


@pytest.mark.parametrize("seed", range(30))
def test_the_best_line_is_the_one_that_sorting_finds(seed):
    room = Room(chance := random.Random(seed))
    events = [room.join, room.leave, room.start, room.end] * 4
    events += [room.join, room.reparent, room.end_in_a_sibling_that_then_goes]

    def key_of(line):
        first, gang = line.first()
        return room.policy.turn_of(gang), first

    for _ in range(400):
        chance.choice(events)(chance.choice(room.leaves))
        if room.lines and chance.random() < 0.5:
            assert room.order.best() is min(room.lines, key=key_of)
