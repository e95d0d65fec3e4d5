"""What must hold between a queue and its children. Admission and the engine both ask."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lahar.api.names import ROOT_QUEUE
from lahar.api.objects import Json
from lahar.api.queues import capability_of, parent_of
from lahar.api.resources import Amounts, amounts_of, format_amount, total_of

# Admission allows far fewer. This only bounds the work for queues that came in past it.
_MOST_ANCESTORS = 32
# What the children have together, and which of the parent's amounts that may not pass.
_BOUNDS = (("guarantee", "guarantee"), ("guarantee", "capability"), ("deserved", "deserved"))


class Overdraft(NamedTuple):
    """The children of a queue have more of `field` together than its own `bound`."""

    queue: str
    field: str
    bound: str
    resource: str
    asked: int
    allowed: int

    def __str__(self) -> str:
        asked, allowed = (format_amount(self.resource, n) for n in (self.asked, self.allowed))
        return (
            f"the {self.field} of the children of the queue {self.queue} adds up to "
            f"{self.resource} {asked}, and its own {self.bound} is {allowed}"
        )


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


def ancestors_of(name: str, queues: Mapping[str, Terms]) -> list[str] | None:
    """Nearest first, without root, and as far as they exist. None if there is no end to them."""
    line: list[str] = []
    while (name := queues[name].parent) != ROOT_QUEUE and name in queues:
        if len(line) == _MOST_ANCESTORS:
            return None
        line.append(name)
    return line


def faults_in(queues: Mapping[str, Terms]) -> dict[str, str]:
    """What is wrong, by queue. It spoils that queue's whole subtree."""
    faults: dict[str, str] = {}
    for overdraft in overdrafts_in(queues):
        faults.setdefault(overdraft.queue, str(overdraft))
    for name, terms in queues.items():
        if ROOT_QUEUE not in (name, terms.parent) and terms.parent not in queues:
            faults[name] = f"the parent of the queue {name}, {terms.parent}, does not exist"
        elif ancestors_of(name, queues) is None:
            faults[name] = _why_endless(name, queues)
    return faults


def overdrafts_in(queues: Mapping[str, Terms]) -> Iterator[Overdraft]:
    children: dict[str, list[str]] = defaultdict(list)
    for name, terms in queues.items():
        if ancestors_of(name, queues):
            children[terms.parent].append(name)

    def promised_below(name: str, field: str) -> Amounts:
        """Where a child says nothing, its own children speak for it."""
        return total_of(
            promised_below(child, field) | getattr(queues[child], field)
            for child in children.get(name, ())
        )

    for name in sorted(children):
        for field, bound in _BOUNDS:
            allowed = getattr(queues[name], bound)
            for resource, asked in promised_below(name, field).items() if allowed else ():
                if asked > allowed.get(resource, asked):
                    yield Overdraft(name, field, bound, resource, asked, allowed[resource])


def _why_endless(name: str, queues: Mapping[str, Terms]) -> str:
    line = [name]
    while len(line) <= _MOST_ANCESTORS:
        if (parent := queues[line[-1]].parent) in line:
            return f"the queues make a cycle: {' -> '.join([*line[line.index(parent) :], parent])}"
        line.append(parent)
    return f"the queue {name} is nested more than {_MOST_ANCESTORS} deep"
