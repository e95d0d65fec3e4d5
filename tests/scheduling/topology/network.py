"""A small network, and jobs that care about it.

The node n021 is the second of the rack r02, which is the third of the spine s0.
"""

from collections import Counter

from lahar.api.objects import labels_of
from lahar.api.pods import is_terminating, node_of
from tests.support.hypernodes import leaf, parent
from tests.support.objects import job, node, pod, task


def network(spines=2, racks=2, nodes=4, gpus=8):
    objects = [parent("core", 3, *(f"s{s}" for s in range(spines)), tierName="core")]
    for s in range(spines):
        own = [f"r{s}{r}" for r in range(racks)]
        objects.append(parent(f"s{s}", 2, *own, tierName="spine"))
        for rack in own:
            names = [f"n{rack[1:]}{n}" for n in range(nodes)]
            objects.append(leaf(rack, *names, tierName="rack"))
            objects += [node(name, cpu=64, gpus=gpus) for name in names]
    return objects


def hard(tier):
    limit = "highestTierName" if isinstance(tier, str) else "highestTierAllowed"
    return {"mode": "hard", limit: tier}


SOFT = {"mode": "soft"}


def training(name, size, topology=None, *, minimum=None, gpus=8, spec=None, **fields):
    own = {"networkTopology": topology} if topology else {}
    return job(name, task(replicas=size, minimum=minimum, gpus=gpus, **fields), **own, **spec or {})


def in_partitions(name, count, size, each=None, *, least=None, gpus=8, **fields):
    """A task."""
    least = count if least is None else least
    policy = {"totalPartitions": count, "partitionSize": size, "minPartitions": least}
    policy |= {"networkTopology": each} if each else {}
    own = task(name, count * size, minimum=least * size, gpus=gpus, **fields)
    return own | {"partitionPolicy": policy}


def squatter(on, gpus=8, name=None, *, spec=None, **fields):
    selector = {"kubernetes.io/hostname": on}
    return training(name or f"on-{on}", 1, gpus=gpus, nodeSelector=selector, spec=spec, **fields)


def by_label(size, minimum=0, **fields):
    rule = {"name": "team", "matchLabelKeys": ["team"], "subGroupSize": size}
    return [rule | {"minSubGroups": minimum} | fields]


def members(team, count, start=0, **fields):
    names = (f"{team}-{index}" for index in range(start, start + count))
    return [pod(name, "g", labels={"team": team}, **fields) for name in names]


def lose(cluster, name):
    """The pod goes, and its node takes no other."""
    cluster.apply(node(node_of(cluster.get("Pod", name)), cpu=64, gpus=8, unschedulable=True))
    cluster.delete("Pod", name)


def racks_of(cluster, work):
    """How many of its pods each rack has."""
    return dict(Counter(f"r{name[1:3]}" for name in cluster.nodes_of(work)))


def racks_by_partition(cluster, work, role="w"):
    racks = {}
    for each in cluster.pods(work):
        labels = labels_of(each)
        if node_of(each) and not is_terminating(each) and labels["volcano.sh/task-spec"] == role:
            partition = int(labels["volcano.sh/partition-id"])
            racks.setdefault(partition, []).append(f"r{node_of(each)[1:3]}")
    return racks
