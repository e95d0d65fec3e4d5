"""The plugin: its arguments, and what it tells the engine."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from lahar.api.changes import Change
from lahar.api.devices.cards import Ask, Deck, Hand
from lahar.api.devices.gpu_share import GPU_SHARE, GpuShareAsk
from lahar.api.devices.mindcluster import MINDCLUSTER
from lahar.api.devices.registers import VGPU
from lahar.api.devices.vgpu import AVOID_TYPES, USE_TYPES, VGPU_MODE
from lahar.api.kinds import CONFIG_MAP, NODE
from lahar.api.objects import make_key
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import MAX_SCORE
from lahar.scheduling.plugins.deviceshare.dealer import Dealer
from lahar.scheduling.plugins.deviceshare.hands import MOST_HANDS, CardPolicy, fill_of
from lahar.scheduling.plugins.deviceshare.stock import Stock
from lahar.scheduling.state import ClusterState

_ONE_NETWORK = 0.1  # What it adds to a hand's score, beside at most 1 from the policy.
_POLICY = "deviceshare.SchedulePolicy"


class DeviceShare:
    kinds = frozenset({NODE, CONFIG_MAP})
    pod_annotations = (VGPU_MODE, USE_TYPES, AVOID_TYPES)

    def __init__(self, arguments: Arguments) -> None:
        def is_on(name: str) -> bool:
            return arguments.flag(f"deviceshare.{name}Enable", False)

        self._shares_gpus, self._counts_gpus = is_on("GPUSharing"), is_on("GPUNumber")
        self._families = {
            GPU_SHARE: self._shares_gpus or self._counts_gpus,
            VGPU: is_on("VGPU"),
            MINDCLUSTER: is_on("AscendMindClusterVNPU"),
        }
        self._deals_ascend = is_on("AscendHAMiVNPU")
        why = "the binder always locks a node while a pod gets its cards"
        arguments.no_effect("deviceshare.NodeLockEnable", why, unless=True)
        is_given = arguments.text(_POLICY)
        self._policy = CardPolicy(is_given and arguments.choice(_POLICY, ("binpack", "spread")))
        self._weight = arguments.number("deviceshare.ScheduleWeight", 0)
        name = arguments.text("deviceshare.KnownGeometriesCMName", "volcano-vgpu-device-config")
        namespace = arguments.text("deviceshare.KnownGeometriesCMNamespace", "kube-system")
        self._stock = Stock(self._deals_family, make_key(namespace, name))

    def observe(self, change: Change, state: ClusterState) -> None:
        if change.kind == NODE:
            self._stock.on_node(change, state)
        else:
            self._stock.on_config_map(change, state)

    def tick(self, state: ClusterState, now: float) -> None:
        self._stock.tell_of_faults(state)

    def deals(self, ask: Ask) -> bool:
        if isinstance(ask, GpuShareAsk):
            return self._counts_gpus if ask.is_for_whole_cards else self._shares_gpus
        return self._deals_family(ask.family)

    def hands(self, ask: Ask, deck: Deck) -> Iterable[Hand]:
        return islice(Dealer(self._policy, self._stock.settings).hands(ask, deck), MOST_HANDS)

    def score_hand(self, deck: Deck, hand: Hand) -> float:
        """The mean over the pod's cards."""
        if not (self._weight and hand):
            return 0.0
        total = 0.0
        if self._policy is CardPolicy.SPREAD:
            total = sum(1 / (deck[place][1].users + 1) for place, _ in hand)
        elif self._policy is CardPolicy.BINPACK:
            total = sum(fill_of(deck[place][0], deck[place][1].plus(s)) for place, s in hand)
        if deck[hand[0][0]][0].network:
            networks = Counter(deck[place][0].network for place, _ in hand)
            total += _ONE_NETWORK * max(networks.values())
        return MAX_SCORE * self._weight * total / len(hand)

    def _deals_family(self, family: str) -> bool:
        return self._families.get(family, self._deals_ascend)
