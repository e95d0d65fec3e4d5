"""A plain model of a kubelet's CPU and topology managers, CPU by CPU, and objects to go with it."""

from collections import Counter
from itertools import combinations

from lahar.api.names import NUMA_POLICY
from tests.support.objects import manifest, node, pod, quantities
from tests.support.scenario import default_but, plugin

SINGLE = "single-numa-node"


def numa_config(*changed, **options):
    return default_but(plugin("numa-aware"), *changed, **options)


def guaranteed(cpu):
    return {"resources": {"limits": quantities(cpu, "1Mi")}}


def pinned(name, *cpus, policy=None, first=(), **fields):
    """A container for each of `cpus`. `first` has the CPUs and the kind of each init container."""

    def container(index, cpu, kind="main"):
        restart = {"restartPolicy": "Always"} if kind == "sidecar" else {}
        return {"name": f"{kind}-{index}", "image": "busybox", **guaranteed(cpu), **restart}

    fields["containers"] = [container(*each) for each in enumerate(cpus)]
    if first:
        fields["initContainers"] = [container(index, *each) for index, each in enumerate(first)]
    return pod(name, annotations={NUMA_POLICY: policy} if policy else None, **fields)


class Machine:
    """Threads of a core are numbered far apart, as Linux does. `busy` belong to no known pod."""

    def __init__(
        self, name, policy=SINGLE, cells=2, size=8, threads=1, reserved=0, busy=(), sockets=None
    ):
        self.name, self.policy, self.threads = name, policy, threads
        cores = cells * size // threads
        self.core_of = {cpu: cpu % cores for cpu in range(cells * size)}
        self.cell_of = {cpu: core * cells // cores for cpu, core in self.core_of.items()}
        self.socket_of = {
            cpu: cell * (sockets or cells) // cells for cpu, cell in self.cell_of.items()
        }
        self.cells, self.size = range(cells), size
        self.reserved = self._take(set(self.core_of), reserved)
        self.kept = {"": set(busy)}

    def __iter__(self):
        return iter([node(self.name, len(self.core_of) - len(self.reserved)), self.report()])

    def report(self, **changed):
        """What Volcano's resource exporter would write now."""
        detail = {
            str(cpu): {"numa": self.cell_of[cpu], "socket": self.socket_of[cpu], "core": core}
            for cpu, core in self.core_of.items()
        }
        shared = ",".join(map(str, sorted(self._shared())))
        spec = {
            "policies": {"CPUManagerPolicy": "static", "TopologyManagerPolicy": self.policy},
            "resReserved": {"cpu": str(len(self.reserved))},
            "numares": {"cpu": {"allocatable": shared, "capacity": len(detail)}},
            "cpuDetail": {cpu: {k: n for k, n in at.items() if n} for cpu, at in detail.items()},
        }
        return manifest("Numatopology", self.name, spec=spec | changed)

    def admit(self, obj):
        self.kept[obj["metadata"]["name"]] = cpus = self.cpus_for(obj)
        assert cpus is not None, f"{self.name} rejects {obj['metadata']['name']}"

    def cpus_for(self, obj):
        """None for a TopologyAffinityError."""
        spec, kept, reusable = obj["spec"], set(), set()
        for container in (*spec.get("initContainers", ()), *spec["containers"]):
            count = int(container["resources"]["limits"]["cpu"])
            usable = (self._shared() - self.reserved - kept) | reusable
            hints = [
                set(mask)
                for width in self.cells
                for mask in combinations(self.cells, width + 1)
                if all(self.cell_of[cpu] in mask for cpu in reusable)
                and sum(self.cell_of[cpu] in mask for cpu in usable) >= count
            ]
            best = min(hints, key=lambda m: (len(m), sum(1 << cell for cell in m)), default=None)
            widest = {SINGLE: 1, "restricted": -(-count // self.size)}.get(self.policy, 64)
            if best is None or len(best) > widest:
                return None
            taken = self._take({cpu for cpu in usable if self.cell_of[cpu] in best}, count)
            kept |= taken
            reusable = reusable | taken if "init" in container["name"] else reusable - taken
        return kept

    def idle_count(self):
        return len(self._shared() - self.reserved)

    def _shared(self):
        return self.core_of.keys() - set().union(*self.kept.values())

    def _take(self, usable, count):
        """Whole sockets, cells and cores, and then threads; always from the fullest first."""
        taken, levels = set(), [self.socket_of, self.cell_of, self.core_of]
        levels.append({cpu: cpu for cpu in self.core_of})
        for depth, level in enumerate(levels):
            left = usable - taken
            free = [(each, Counter(each[cpu] for cpu in left)) for each in levels[: depth + 1]]
            order = {cpu: [(n[of[cpu]], of[cpu]) for of, n in free] for cpu in left}
            for group in dict.fromkeys(level[cpu] for cpu in sorted(left, key=order.get)):
                cpus = {cpu for cpu in level if level[cpu] == group}
                if cpus <= left and len(taken) + len(cpus) <= count:
                    taken |= cpus
        return taken
