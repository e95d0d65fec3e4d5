"""The nodes and the gangs that the benchmarks share."""

import itertools
import random

from lahar.api.changes import Delete
from lahar.api.objects import key_of
from tests.support import objects

GANG_SIZE = 8
_NODE_TYPES = [(64, "512Gi", 8), (96, "768Gi", 8), (128, "1Ti", 8), (64, "256Gi", None)]

# 20 shapes, as (cpu, memory, GPUs). Five of them take a GPU.
SHAPES = [
    (cpu, memory, 1 if memory == "16Gi" else None)
    for cpu, memory in itertools.product(["500m", 1, 2, 3, 4], ["1Gi", "4Gi", "8Gi", "16Gi"])
]


def nodes(count):
    for index, (cpu, memory, gpus) in zip(range(count), itertools.cycle(_NODE_TYPES)):
        yield objects.node(f"n{index}", cpu, memory, gpus, labels={"zone": f"z{index % 3}"})


def deletion(obj):
    return Delete(obj["kind"], key_of(obj), obj["metadata"]["uid"], force=True)


def shapes(gangs):
    """One for each gang, in no order."""
    return random.Random(0).choices(SHAPES, k=gangs)
