"""The plugin: its arguments, and what it tells the engine."""

from collections.abc import Iterable, Sequence
from itertools import islice

from lahar.api.changes import Change
from lahar.api.devices.asks import Want
from lahar.api.devices.cards import Ask, Card, Deck, Hand, Load, Share
from lahar.api.devices.families import inventory_of
from lahar.api.devices.registers import VGPU, WHOLE
from lahar.api.devices.vgpu import AVOID_TYPES, USE_TYPES, VGPU_MODE, VgpuAsk
from lahar.api.kinds import NODE
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import MAX_SCORE
from lahar.scheduling.plugins.deviceshare.hands import MOST_HANDS, CardPolicy, Search, fill_of
from lahar.scheduling.state import ClusterState


class DeviceShare:
    kinds = frozenset({NODE})
    pod_annotations = (VGPU_MODE, USE_TYPES, AVOID_TYPES)

    def __init__(self, arguments: Arguments) -> None:
        self._vgpu = arguments.flag("deviceshare.VGPUEnable", False)
        self._policy = CardPolicy(arguments.text("deviceshare.SchedulePolicy"))
        self._weight = arguments.number("deviceshare.ScheduleWeight", 0)
        arguments.flag("deviceshare.NodeLockEnable", False)

    def observe(self, change: Change, state: ClusterState) -> None:
        if not change.deleted:
            state.stock_cards(change.key, inventory_of(change.object))

    def deals(self, ask: Ask) -> bool:
        return self._vgpu

    def hands(self, ask: Ask, deck: Deck) -> Iterable[Hand]:
        assert isinstance(ask, VgpuAsk)
        places = [
            place
            for place, (card, _) in enumerate(deck)
            if card.family == VGPU and card.is_healthy and ask.accepts(card)
        ]
        return islice(Search(ask.wants, places[::-1], _cut, self._policy).hands(deck), MOST_HANDS)

    def score_hand(self, deck: Deck, hand: Hand) -> float:
        if not (self._weight and self._policy and hand):
            return 0.0
        if self._policy is CardPolicy.SPREAD:
            total = sum(1 / (deck[place][1].users + 1) for place, _ in hand)
        else:
            total = sum(fill_of(deck[place][0], deck[place][1].plus(s)) for place, s in hand)
        return MAX_SCORE * self._weight * total / len(hand)


def _cut(want: Want, container: int, card: Card, load: Load) -> Sequence[Share]:
    memory = want.memory or card.memory * want.percent // WHOLE
    is_exclusive = want.cores == WHOLE
    if (
        load.users >= (1 if is_exclusive else card.slots)
        or load.memory + memory > card.memory
        or load.cores + (want.cores or 1) > card.cores
    ):
        return ()
    return (Share(VGPU, "", container, memory, want.cores, is_exclusive=is_exclusive),)
