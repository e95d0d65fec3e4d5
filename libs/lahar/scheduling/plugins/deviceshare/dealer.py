"""What each family's cards can give a pod."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from lahar.api.devices.ascend_hami import AscendAsk
from lahar.api.devices.asks import Want
from lahar.api.devices.cards import Ask, Card, Deck, Hand, Load, Share, bears
from lahar.api.devices.gpu_share import GpuShareAsk
from lahar.api.devices.mindcluster import MindClusterAsk
from lahar.api.devices.registers import MIG, VGPU, WHOLE
from lahar.api.devices.settings import AscendModel, Cut, DeviceSettings
from lahar.api.devices.vgpu import VgpuAsk
from lahar.scheduling.plugins.deviceshare.chips import UNLISTED
from lahar.scheduling.plugins.deviceshare.hands import CardPolicy, Search


@dataclass(frozen=True, slots=True)
class Dealer:
    policy: CardPolicy
    settings: DeviceSettings

    def hands(self, ask: Ask, deck: Deck) -> Iterable[Hand]:
        family = ask.family
        places = [
            i for i, (card, _) in enumerate(deck) if card.family == family and card.is_healthy
        ]
        if isinstance(ask, VgpuAsk):
            places = [place for place in reversed(places) if ask.accepts(deck[place][0])]
            return Search(ask.wants, self._cut_vgpu, self.policy).hands(deck, places)
        if isinstance(ask, GpuShareAsk):
            return Search(ask.wants, partial(_if_borne, ask.share()), self.policy).hands(
                deck, places
            )
        if isinstance(ask, MindClusterAsk):
            return self._on_chips(ask, deck, places)
        assert isinstance(ask, AscendAsk)
        if all(card.family != family for card, _ in deck):
            # Huawei's own device plugin counts whole chips under the same resource name.
            return () if any(want.memory for want in ask.wants) else ((),)
        # The device plugin looks a template up by the card alone.
        search = Search(ask.wants, self._cut_ascend, self.policy, keeps_containers_apart=True)
        return search.hands(deck, places)

    def _on_chips(self, ask: MindClusterAsk, deck: Deck, places: list[int]) -> Iterable[Hand]:
        in_use = {name for card, load in deck if card.follows_node for name in load.layouts}
        places = [i for i in places if deck[i][1].users or deck[i][0].mode != UNLISTED]
        for share in map(ask.share, ask.templates):
            if not share.layout or in_use <= {share.layout}:
                cut, policy = partial(_if_borne, share), self.policy or CardPolicy.BINPACK
                yield from Search(ask.wants, cut, policy).hands(deck, places)

    def _cut_vgpu(self, want: Want, container: int, card: Card, load: Load) -> Sequence[Share]:
        # To hami-core, a limit of zero is no limit.
        memory = want.memory or max(card.memory * want.percent // WHOLE, 1)
        is_exclusive = want.cores == WHOLE
        # A share that states no cores still needs some to be left.
        if (
            load.users >= (min(card.slots, 1) if is_exclusive else card.slots)
            or load.cores + (want.cores or 1) > card.cores
        ):
            return ()
        if card.mode != MIG:
            if load.memory + memory > card.memory or load.layouts:
                return ()
            return (Share(VGPU, "", container, memory, want.cores, is_exclusive=is_exclusive),)
        # Held room, or another scheduler, may have one instance twice. The ledger then grants none.
        if not bears(card, load):
            return ()
        return [
            Share(VGPU, "", container, size, want.cores, 0, group, position, "", is_exclusive)
            for group, (size, position) in self._instances(want, card, load)
        ]

    def _instances(self, want: Want, card: Card, load: Load) -> Iterable[tuple[str, Cut]]:
        """The smallest that will do, of each geometry that the card could have."""
        geometries, free = self.settings.geometries_of(card.model), card.memory - load.memory
        # No instance has quite all of a card's memory.
        largest = max((cut.memory for cuts in geometries.values() for cut in cuts), default=0)
        least = want.memory or min(card.memory, largest) * want.percent // WHOLE
        for group, cuts in geometries.items() if least <= free else ():
            if not load.users or load.layouts == {group}:
                fitting = (cut for cut in cuts if cut.memory >= least)
                if cut := next((cut for cut in fitting if cut.name not in load.pieces), None):
                    # Their nominal sizes may add up to a little more than the card has.
                    nominal = max(sum(each.memory for each in cuts), card.memory)
                    real = cut.memory * card.memory // nominal
                    yield group, Cut(min(max(real, least), free), cut.name)

    def _cut_ascend(self, want: Want, container: int, card: Card, load: Load) -> Sequence[Share]:
        capacity, templates = self.settings.ascend.get(card.family, AscendModel())
        if want.memory > max(capacity, card.memory):
            return ()
        usable = templates if want.memory and want.cards == 1 else ()
        fitting = (cut for cut in usable if want.memory <= cut.memory <= card.memory)
        memory, template = next(fitting, Cut(card.memory, ""))
        share = Share(card.family, "", container, memory, template=template)
        return _if_borne(share, want, container, card, load)


def _if_borne(
    share: Share, _want: Want, _container: int, card: Card, load: Load
) -> Sequence[Share]:
    return (share,) if card.slots and bears(card, load.plus(share)) else ()
