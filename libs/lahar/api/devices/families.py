"""The device plugins whose cards Lahar deals, behind one set of questions."""

from lahar.api.devices.cards import Ask, Inventory, Shares
from lahar.api.objects import Json
from lahar.api.resources import Amounts, pod_request


def wants_cards(request: Amounts) -> bool:
    return False


def ask_of(pod: Json) -> Ask | None:
    return None


def shares_of(pod: Json) -> Shares:
    return ()


def charge_for(shares: Shares) -> Amounts:
    return {}


def held_request(pod: Json) -> Amounts:
    return pod_request(pod["spec"]) | charge_for(shares_of(pod))


def inventory_of(node: Json) -> Inventory:
    return Inventory()


def lock_name(family: str) -> str:
    return family
