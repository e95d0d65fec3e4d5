"""Shares of cards as resource amounts, which nodes and queues can add up."""

import re
from collections.abc import Mapping
from functools import lru_cache

from lahar.api.devices.registers import ASCEND_WORD, VGPU, WHOLE, registers_in

VGPU_NUMBER = "volcano.sh/vgpu-number"
VGPU_MEMORY = "volcano.sh/vgpu-memory"
VGPU_PERCENTAGE = "volcano.sh/vgpu-memory-percentage"
VGPU_CORES = "volcano.sh/vgpu-cores"
VGPU_RESOURCES = frozenset({VGPU_NUMBER, VGPU_MEMORY, VGPU_PERCENTAGE, VGPU_CORES})

_ASCEND_RESOURCE = re.compile(rf"huawei\.com/({ASCEND_WORD.pattern})(?:-memory)?")
# A pod may ask for a 310P's nominal memory, which is more than the card registers.
_ASCEND_USABLE = {"Ascend310P": 21527}


def ascend_resources(word: str) -> tuple[str, str]:
    """For the number of cards, and for the memory of each."""
    return f"huawei.com/{word}", f"huawei.com/{word}-memory"


@lru_cache(maxsize=1024)
def ascend_word_in(resource: str) -> str:
    match = _ASCEND_RESOURCE.fullmatch(resource)
    return match[1] if match else ""


def is_of_each_card(resource: str) -> bool:
    return resource in VGPU_RESOURCES or bool(ascend_word_in(resource))


def over_all_cards(amounts: dict[str, int]) -> dict[str, int]:
    """A container states what it wants of each card. The result is the least that it is given."""
    total = dict(amounts)
    if amounts.get(VGPU_MEMORY):
        total.setdefault(VGPU_NUMBER, 1)
        total.pop(VGPU_PERCENTAGE, None)
    for name in (VGPU_MEMORY, VGPU_PERCENTAGE, VGPU_CORES):
        if name in total:
            total[name] *= total.get(VGPU_NUMBER) or 1
    for word in set(filter(None, map(ascend_word_in, amounts))):
        number, memory = ascend_resources(word)
        if each := amounts.get(memory):
            cards = total.setdefault(number, 1) or 1
            total[memory] = cards * min(each, _ASCEND_USABLE.get(word, each))
    return total


def with_cards(allocatable: dict[str, int], annotations: Mapping[str, str]) -> dict[str, int]:
    """Device plugins report memory in other units than their cards have, or not at all.

    The number of shares stays as reported: it falls to zero when the plugin stops.
    """
    for family, (_, cards, _) in registers_in(annotations):
        if not cards:
            continue
        number, memory = (VGPU_NUMBER, VGPU_MEMORY) if family == VGPU else ascend_resources(family)
        allocatable.setdefault(number, sum(card.slots for card in cards))
        allocatable[memory] = sum(card.memory for card in cards)
        if family == VGPU:
            allocatable[VGPU_CORES] = allocatable[VGPU_PERCENTAGE] = WHOLE * len(cards)
    return allocatable
