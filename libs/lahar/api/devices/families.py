"""The device plugins whose cards Lahar deals, behind one set of questions."""

from lahar.api.devices.cards import Ask, BadAskError, Inventory, Shares
from lahar.api.devices.registers import VGPU, registers_in
from lahar.api.devices.sums import VGPU_CORES, VGPU_MEMORY, VGPU_RESOURCES
from lahar.api.devices.vgpu import vgpu_ask
from lahar.api.objects import Json, annotations_of
from lahar.api.resources import Amounts, add, pod_request


def wants_cards(request: Amounts) -> bool:
    return not VGPU_RESOURCES.isdisjoint(request)


def ask_of(pod: Json) -> Ask | None:
    ask = vgpu_ask(pod)
    return ask if ask.wants else None


def shares_of(pod: Json) -> Shares:
    try:
        return vgpu_ask(pod).shares_in(annotations_of(pod))
    except (BadAskError, KeyError, ValueError):
        return ()


def charge_for(shares: Shares) -> Amounts:
    charge: Amounts = {}
    for share in shares:
        add(charge, {VGPU_MEMORY: share.memory, VGPU_CORES: share.cores})
    return charge


def held_request(pod: Json) -> Amounts:
    request = pod_request(pod["spec"])
    return request | charge_for(shares_of(pod)) if wants_cards(request) else request


def inventory_of(node: Json) -> Inventory:
    return dict(registers_in(annotations_of(node))).get(VGPU, Inventory())


def lock_name(family: str) -> str:
    return "hamivgpu" if family == VGPU else family
