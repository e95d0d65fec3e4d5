"""NVIDIA cards under Volcano's first device plugin: memory of one card, or whole cards."""

from collections.abc import Mapping
from typing import NamedTuple

from lahar.api.devices.asks import Want, in_nanoseconds
from lahar.api.devices.cards import BadAskError, Card, Inventory, Share, Shares
from lahar.api.devices.registers import MOST_CARDS, whole_number
from lahar.api.objects import Json, annotations_of
from lahar.api.resources import MAX_NODE_AMOUNT, amount_of, pod_request

GPU_SHARE = "gpu-share"
GPU_MEMORY, GPU_NUMBER = "volcano.sh/gpu-memory", "volcano.sh/gpu-number"

_GIVEN = "volcano.sh/gpu-index"
_UNHEALTHY = "volcano.sh/gpu-unhealthy-ids"


class GpuShareAsk(NamedTuple):
    wants: tuple[Want]  # The containers of a pod all get the same cards.
    family: str = GPU_SHARE

    @property
    def is_for_whole_cards(self) -> bool:
        return not self.wants[0].memory

    def share(self, card: str = "") -> Share:
        memory = self.wants[0].memory
        return Share(GPU_SHARE, card, 0, memory, is_exclusive=not memory)

    def annotations(self, shares: Shares, node: str, now: float) -> dict[str, str]:
        cards = ",".join([share.card for share in shares])
        return {_GIVEN: cards, "volcano.sh/predicate-time": in_nanoseconds(now)}

    def shares_in(self, annotations: Mapping[str, str]) -> Shares:
        cards = _indexes(annotations[_GIVEN])
        if len(cards) < self.wants[0].cards:
            raise ValueError("a card is missing")
        return tuple(map(self.share, cards))


def gpu_share_ask(pod: Json) -> GpuShareAsk:
    request = pod_request(pod["spec"])
    memory, cards = request.get(GPU_MEMORY, 0), request.get(GPU_NUMBER, 0)
    if memory and cards:
        raise BadAskError(
            f"it asks for both {GPU_MEMORY}, a part of one card, and {GPU_NUMBER}, whole cards"
        )
    return GpuShareAsk((Want(cards or 1, memory),))


def gpu_share_cards(node: Json, capacity: Json) -> Inventory:
    """The device plugin takes a node's cards to be alike."""
    count = amount_of(GPU_NUMBER, capacity[GPU_NUMBER])
    memory = min(amount_of(GPU_MEMORY, capacity.get(GPU_MEMORY, 0)), MAX_NODE_AMOUNT)
    if count > MOST_CARDS:
        return Inventory(faults=(f"it has {GPU_NUMBER} {count}, and the limit is {MOST_CARDS}",))
    try:
        unhealthy = _indexes(annotations_of(node).get(_UNHEALTHY, ""))
    except ValueError as error:
        return Inventory(faults=(f"the annotation {_UNHEALTHY} is malformed: {error}",))
    ids, size = tuple(map(str, range(count))), memory // max(count, 1)
    cards = [Card(GPU_SHARE, size, 0, size or 1, is_healthy=each not in unhealthy) for each in ids]
    return Inventory(ids, tuple(cards))


def _indexes(text: str) -> list[str]:
    listed = filter(str.strip, text.split(","))
    return list(dict.fromkeys([str(whole_number(each, "a card's index")) for each in listed]))
