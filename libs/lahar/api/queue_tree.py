"""What must hold between a queue and its children. Admission and the engine both ask."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lahar.api.names import ROOT_QUEUE
from lahar.api.objects import Json
from lahar.api.queues import capability_of, parent_of
from lahar.api.resources import Amounts, amounts_of, format_amount, total_of


class Terms(NamedTuple):
    """In each of the amounts, a resource that is left out is not the same as none of it."""

    parent: str
    capability: Amounts
    deserved: Amounts
    guarantee: Amounts


def terms_of(queue: Json) -> Terms:
    spec = queue.get("spec", {})
    guarantee = amounts_of(spec.get("guarantee", {}).get("resource"))
    return Terms(
        parent_of(queue), capability_of(queue), amounts_of(spec.get("deserved")), guarantee
    )


def ancestors_of(name: str, queues: Mapping[str, Terms]) -> list[str]:
    """Nearest first, and without root. It stops at a parent that is missing or makes a cycle."""
    line = [name]
    while (parent := queues[line[-1]].parent) in queues and parent not in (ROOT_QUEUE, *line):
        line.append(parent)
    return line[1:]


def faults_in(queues: Mapping[str, Terms]) -> dict[str, str]:
    """What is wrong, by the queue at the top of each subtree that it spoils."""
    faults: dict[str, str] = {}
    children: dict[str, list[str]] = defaultdict(list)
    for name, terms in queues.items():
        if ROOT_QUEUE in (name, terms.parent):
            continue
        line = [name, *ancestors_of(name, queues)]
        if terms.parent not in queues:
            faults[name] = f"the parent of the queue {name}, {terms.parent}, does not exist"
        elif queues[line[-1]].parent == name:
            faults[name] = f"the queues make a cycle: {' -> '.join([*line, name])}"
        else:
            children[terms.parent].append(name)

    def promised_below(name: str, field: str) -> Amounts:
        """Where a child says nothing, its own children speak for it."""
        return total_of(
            promised_below(child, field) | getattr(queues[child], field)
            for child in children.get(name, ())
        )

    def excesses(name: str) -> Iterator[str]:
        for field, bound in _BOUNDS:
            allowed = getattr(queues[name], bound)
            for resource, amount in promised_below(name, field).items():
                if amount > allowed.get(resource, amount):
                    asked, most = (format_amount(resource, n) for n in (amount, allowed[resource]))
                    yield (
                        f"the {field} of the children of the queue {name} adds up to {resource} "
                        f"{asked}, and its own {bound} is {most}"
                    )

    for name in children.keys() - faults.keys():
        if fault := next(excesses(name), None):
            faults[name] = fault
    return faults


# What the children have together, and which of the parent's amounts that may not pass.
_BOUNDS = (("guarantee", "guarantee"), ("guarantee", "capability"), ("deserved", "deserved"))
