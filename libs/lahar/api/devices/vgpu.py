"""NVIDIA cards under volcano-vgpu-device-plugin: limited by hami-core, or cut by MIG."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from lahar.api.devices.asks import (
    Entry,
    Want,
    asking_containers,
    binding_marks,
    check_range,
    entries_in,
    lists_of,
    number_of_cards,
)
from lahar.api.devices.cards import BadAskError, Card, Share, Shares
from lahar.api.devices.registers import VGPU, VGPU_MODES, WHOLE
from lahar.api.devices.sums import (
    VGPU_CORES,
    VGPU_MEMORY,
    VGPU_NUMBER,
    VGPU_PERCENTAGE,
    VGPU_RESOURCES,
)
from lahar.api.errors import unknown
from lahar.api.objects import Json, annotations_of
from lahar.api.resources import Amounts

VGPU_MODE = "volcano.sh/vgpu-mode"
USE_TYPES, AVOID_TYPES = "nvidia.com/use-gputype", "nvidia.com/nouse-gputype"

_MAKER = "NVIDIA"
_GIVEN = "volcano.sh/vgpu-ids-new"
_TO_GIVE = "volcano.sh/devices-to-allocate"  # The device plugin empties it as it goes.
_MIG_ID = re.compile(r"([^\[\]]+)(?:\[([^\[\]]+)-(\d+)\])?")


class VgpuAsk(NamedTuple):
    wants: tuple[Want, ...]
    mode: str = ""
    types: tuple[str, ...] = ()  # In capitals, as are `other_types`.
    other_types: tuple[str, ...] = ()
    family: str = VGPU

    def accepts(self, card: Card) -> bool:
        if _MAKER not in card.model or self.mode not in ("", card.mode):
            return False
        if not (self.types or self.other_types):
            return True
        is_named = card.model.upper().__contains__
        return any(map(is_named, self.types or [""])) and not any(map(is_named, self.other_types))

    def annotations(self, shares: Shares, node: str, now: float) -> dict[str, str]:
        cards = ";".join(lists_of(shares, _MAKER))
        return {_GIVEN: cards, _TO_GIVE: cards} | binding_marks("volcano.sh", node, now)

    def shares_in(self, annotations: Mapping[str, str]) -> Shares:
        return tuple(map(_share, entries_in(annotations[_GIVEN], self.wants)))


def vgpu_ask(pod: Json) -> VgpuAsk:
    annotations = annotations_of(pod)
    if (mode := annotations.get(VGPU_MODE, "")) not in ("", *VGPU_MODES):
        raise BadAskError(f"the annotation {VGPU_MODE}: {unknown('mode', mode, VGPU_MODES)}")
    wants = tuple([_want(*each) for each in asking_containers(pod["spec"], VGPU_RESOURCES)])
    types, others = (
        annotations.get(key, "").upper().split(",") for key in (USE_TYPES, AVOID_TYPES)
    )
    return VgpuAsk(wants, mode, _names(types), _names(others))


def _want(container: str, stated: Amounts) -> Want:
    cards = number_of_cards(container, stated, VGPU_NUMBER, VGPU_MEMORY)
    cores = check_range(container, VGPU_CORES, stated.get(VGPU_CORES, 0), 0, WHOLE)
    if memory := stated.get(VGPU_MEMORY):
        return Want(cards, memory, 0, cores)
    percent = check_range(container, VGPU_PERCENTAGE, stated.get(VGPU_PERCENTAGE, WHOLE), 0, WHOLE)
    return Want(cards, 0, percent or WHOLE, cores)


def _names(listed: list[str]) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, listed)))


def _share(entry: Entry) -> Share:
    if not (match := _MIG_ID.fullmatch(entry.card)):
        raise ValueError("a MIG instance is not named as id[group-position]")
    card, group, position = match.groups("")
    return Share(
        VGPU,
        card,
        entry.container,
        entry.memory,
        entry.cores,
        layout=group,
        piece=position and str(int(position)),
        is_exclusive=entry.cores >= WHOLE,
    )
