"""The annotations in which HAMi's device plugins list a node's cards."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

import orjson

from lahar.api.devices.cards import Card, Inventory
from lahar.api.errors import shorten

VGPU = "vgpu"
HAMI_CORE, MIG = VGPU_MODES = ("hami-core", "mig")
WHOLE = 100  # Percent, of a card's cores or of its memory.
VGPU_REGISTER = "volcano.sh/node-vgpu-register"
# The commonWord of a model in HAMi mode, which is also its family. Huawei's own device plugin
# counts whole chips under other names, such as Ascend910 and Ascend310P-2c.
ASCEND_WORD = re.compile(r"Ascend\d{3}[A-Z]\d?(?:-\d)?")
MOST_CARDS = 256

_ASCEND_REGISTER = "hami.io/node-register-"
_REGISTERS = (VGPU_REGISTER, _ASCEND_REGISTER)
_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_LARGEST = 2**31 - 1  # The plugins keep amounts in 32 bits.
# The other characters set the parts of a pod's annotation apart.
_CARD_ID = re.compile(r"[^,:;*\[\]]+")


def has_register(annotations: Mapping[str, str]) -> bool:
    """A quick test, for the many nodes that have none."""
    return VGPU_REGISTER in annotations or _ASCEND_REGISTER in " ".join(annotations)


def registers_in(annotations: Mapping[str, str]) -> Iterator[tuple[str, Inventory]]:
    """Each with its family."""
    for key in sorted([key for key in annotations if key.startswith(_REGISTERS)]):
        family = VGPU if key == VGPU_REGISTER else key.removeprefix(_ASCEND_REGISTER)
        if key == VGPU_REGISTER or ASCEND_WORD.fullmatch(family):
            yield family, _read(family, key, annotations[key])


def whole_number(value: object, what: str, least: int = 0) -> int:
    text = str(value).strip()
    if not (
        text.isascii() and text.isdigit() and len(text) < 11 and least <= int(text) <= _LARGEST
    ):
        raise ValueError(f"{what} must be a whole number from {least}, not {shorten(text)!r}")
    return int(text)


@lru_cache(maxsize=1024)
def _read(family: str, key: str, text: str) -> Inventory:
    try:
        listed = list(_vgpu_cards(text) if family == VGPU else _ascend_cards(family, text))
        ids = tuple([name for name, _ in listed])
        if len(ids) > MOST_CARDS:
            raise ValueError(f"it lists {len(ids)} cards, and the limit is {MOST_CARDS}")
        for name in ids:
            if name != name.strip() or not _CARD_ID.fullmatch(name):
                raise ValueError(f"{shorten(name)!r} is not a card's id")
            if ids.count(name) > 1:
                raise ValueError(f"the card {shorten(name)} is listed twice")
    except ValueError as error:
        return Inventory(faults=(f"the annotation {key} is malformed: {error}",))
    return Inventory(ids, tuple([card for _, card in listed]))


def _vgpu_cards(text: str) -> Iterator[tuple[str, Card]]:
    for entry in filter(None, map(str.strip, text.split(":"))):
        fields = [field.strip() for field in entry.split(",")]
        # Plugins from before MIG write no mode.
        if len(fields) < 5:
            raise ValueError(f"{shorten(entry)!r} is not id,slots,memory,type,healthy,mode")
        name, slots, memory, model, health, mode, *_ = *fields, ""
        if health.lower() not in _TRUTHS:
            raise ValueError(f"a card's health must be true or false, not {shorten(health)!r}")
        card = Card(
            VGPU,
            whole_number(memory, "a card's memory", least=1),
            WHOLE,
            whole_number(slots, "a card's number of slots"),
            model=model,
            mode=MIG if mode == MIG else HAMI_CORE,
            is_healthy=_TRUTHS[health.lower()],
        )
        yield name, card


def _ascend_cards(word: str, text: str) -> Iterator[tuple[str, Card]]:
    listed = orjson.loads(text) or []
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise ValueError("it must be a JSON list of objects")
    for each in listed:
        # Go leaves out a field that is zero or false.
        name, health = each.get("id"), each.get("health", False)
        extras = each.get("custominfo") or {}
        if not (isinstance(name, str) and isinstance(health, bool) and isinstance(extras, dict)):
            raise ValueError("a card's id must be text, health true or false, custominfo an object")
        card = Card(
            word,
            whole_number(each.get("devmem", 0), "a card's devmem", least=1),
            whole_number(each.get("devcore", 0), "a card's devcore"),
            whole_number(each.get("count", 0), "a card's count"),
            model=word,
            network=str(extras.get("NetworkID", "")),
            is_healthy=health,
        )
        yield name, card
