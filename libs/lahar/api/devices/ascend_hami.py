"""Ascend cards under HAMi's device plugin. Each model is a family of its own."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import orjson

from lahar.api.devices.asks import (
    Want,
    asking_containers,
    binding_marks,
    entries_in,
    lists_of,
    number_of_cards,
)
from lahar.api.devices.cards import Share, Shares
from lahar.api.devices.sums import ascend_resources
from lahar.api.objects import Json


class AscendAsk(NamedTuple):
    wants: tuple[Want, ...]  # One with no memory takes whole cards.
    family: str

    def annotations(self, shares: Shares, node: str, now: float) -> dict[str, str]:
        word = self.family
        cards = "".join([f"{listed};" for listed in lists_of(shares, word)])
        cuts = [{"UUID": s.card} | ({"temp": s.template} if s.template else {}) for s in shares]
        return {
            f"hami.io/{word}-devices-to-allocate": cards,
            f"hami.io/{word}-devices-allocated": cards,
            f"huawei.com/{word}": orjson.dumps(cuts).decode(),
            "predicate-time": str(int(now)),
        } | binding_marks("hami.io", node, now)

    def shares_in(self, annotations: Mapping[str, str]) -> Shares:
        word, templates = self.family, {}
        # The memory alone tells how much of the card is taken.
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            cuts = orjson.loads(annotations[f"huawei.com/{word}"])
            templates = {cut["UUID"]: str(cut.get("temp", "")) for cut in cuts}
        # A whole card may have less memory than was asked for.
        wants = [Want(want.cards) for want in self.wants]
        return tuple(
            Share(word, card, container, memory, template=templates.get(card, ""))
            for container, card, memory, _ in entries_in(
                annotations[f"hami.io/{word}-devices-allocated"], wants
            )
        )


def ascend_ask(pod: Json, word: str) -> AscendAsk:
    number, memory = resources = ascend_resources(word)
    wants = [
        Want(number_of_cards(container, stated, number, memory), stated.get(memory, 0))
        for container, stated in asking_containers(pod["spec"], resources)
    ]
    return AscendAsk(tuple(wants), word)
