"""What the families have in common: reading a pod's containers, and HAMi's lists of cards."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from lahar.api.devices.cards import BadAskError, Shares
from lahar.api.devices.registers import MOST_CARDS, whole_number
from lahar.api.objects import Json
from lahar.api.resources import Amounts, amount_of


class Want(NamedTuple):
    """What one container wants of each of its cards."""

    cards: int
    memory: int = 0
    percent: int = 0  # Of the memory, if that is not stated.
    cores: int = 0


class Entry(NamedTuple):
    """One card of one container, as an annotation has it."""

    container: int
    card: str
    memory: int
    cores: int


def stated_by(container: Json, resources: Collection[str]) -> Amounts:
    given = container.get("resources", {})
    stated = given.get("requests", {}) | given.get("limits", {})
    return {name: amount_of(name, text) for name, text in stated.items() if name in resources}


def asking_containers(spec: Json, resources: Collection[str]) -> Iterator[tuple[str, Amounts]]:
    """Each with its name. An init container would be handed the first container's cards."""
    for container in spec.get("initContainers", ()):
        for resource, amount in stated_by(container, resources).items():
            if amount:
                message = f"the init container {container.get('name')} asks for {resource}"
                raise BadAskError(f"{message}, which only a regular container can be given")
    for container in spec["containers"]:
        if any((stated := stated_by(container, resources)).values()):
            yield container.get("name", ""), stated


def check_range(container: str, resource: str, amount: int, least: int, most: int) -> int:
    if not least <= amount <= most:
        message = f"the container {container} asks for {resource} {amount}"
        raise BadAskError(f"{message}, which must be from {least} to {most}")
    return amount


def number_of_cards(container: str, stated: Amounts, number: str, memory: str) -> int:
    """Memory alone means one card."""
    if number not in stated and not stated.get(memory):
        raise BadAskError(f"the container {container} asks for {min(stated)} without {number}")
    return check_range(container, number, stated.get(number, 1), 1, MOST_CARDS)


def lists_of(shares: Shares, kind: str) -> Iterator[str]:
    """One for each container."""
    for _, own in groupby(shares, lambda share: share.container):
        names = ((f"{s.card}[{s.layout}-{s.piece}]" if s.piece else s.card, s) for s in own)
        yield "".join([f"{name},{kind},{share.memory},{share.cores}:" for name, share in names])


def entries_in(text: str, wants: Sequence[Want]) -> Iterator[Entry]:
    """Raises ValueError, also for fewer cards than were asked for. No amount is below the ask."""
    lists = [each for each in text.split(";") if each.strip()]
    for container, (listed, want) in enumerate(zip(lists, wants, strict=True)):
        entries = [entry for entry in listed.split(":") if entry.strip()]
        if len(entries) < want.cards:
            raise ValueError("a card is missing")
        for entry in entries:
            card, _, memory, cores, *_ = entry.split(",")
            if not card.strip():
                raise ValueError("a card has no id")
            amounts = whole_number(memory, "memory"), whole_number(cores, "cores")
            yield Entry(container, card.strip(), *map(max, amounts, (want.memory, want.cores)))


def in_nanoseconds(now: float) -> str:
    return str(round(now * 1e6) * 1000)


def binding_marks(prefix: str, node: str, now: float) -> dict[str, str]:
    """By these a HAMi device plugin finds the pod that the kubelet is asking about."""
    return {
        f"{prefix}/vgpu-node": node,
        f"{prefix}/vgpu-time": str(int(now)),
        f"{prefix}/bind-time": str(int(now)),
        f"{prefix}/bind-phase": "allocating",
    }
