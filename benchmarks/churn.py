"""Short work in waves. No name, label or shape of one wave comes again in another."""

from dataclasses import dataclass

from lahar.api import names
from tests.support import objects

_RUN_FOR = "1s"
_GANG_SIZE = 8
_RESTART = [{"event": "PodFailed", "action": "RestartJob"}]


@dataclass(frozen=True)
class Wave:
    """`name` is that of its namespace, its queue and its node."""

    name: str
    setting: list
    jobs: list
    endings: dict  # By name: the phase in which each job without a TTL stays until it is deleted.
    plain_pods: list
    agent_pods: list  # Nobody deletes these, so the controllers must.

    @property
    def manifests(self):
        return [*self.setting, *self.jobs, *self.plain_pods]

    @property
    def pods(self):
        """Those that run, without the ones that a restart adds."""
        running = (job for job in self.jobs if self.endings.get(_name_of(job)) != "Pending")
        members = sum(task["replicas"] for job in running for task in job["spec"]["tasks"])
        return members + len(self.plain_pods) + len(self.agent_pods)


def wave(number, size):
    """Has 50 pods for each of `size`, and 20 more. Its queue lets about half run at once."""
    name = f"wave-{number}"
    request = {"cpu": 1, "memory": f"{2**20 + number}Ki"}

    def job(role, replicas=_GANG_SIZE, task=None, **spec):
        member = objects.task("w", replicas, run_for=_RUN_FOR, **request | (task or {}))
        return objects.job(f"{name}-{role}", member, namespace=name, queue=name, **spec)

    def pod(make, role, index):
        notes = {names.RUN_FOR: _RUN_FOR, names.POD_QUEUE_NAME: name}
        notes |= {names.EXIT_CODE: "1"} if index % 10 == 9 else {}
        return make(f"{name}-{role}-{index}", namespace=name, annotations=notes, **request)

    apart = objects.required("podAntiAffinity", objects.term(apart=name))
    on_own_node = {"nodeSelector": {"wave": name}, "tolerations": [{"key": "wave", "value": name}]}
    expiring = [job(f"ttl-{n}", ttlSecondsAfterFinished=1) for n in range(2 * size)]
    completing = [
        *(job(f"kept-{n}") for n in range(size)),
        job("ssh", 4, plugins={"env": [], "svc": [], "ssh": []}),
        job("apart", 4, {"labels": {"apart": name}, "affinity": apart}),
        job("pinned", 4, on_own_node),
    ]
    failing = job("failing", task={"exit_code": 1}, policies=_RESTART, maxRetry=2)
    hopeless = job("hopeless", 2, {"nodeSelector": {"pool": name}})
    endings = dict.fromkeys(map(_name_of, completing), "Completed")
    taint = {"key": "wave", "value": name, "effect": "NoSchedule"}
    return Wave(
        name,
        setting=[
            objects.manifest("Namespace", name, labels={"wave": name}),
            objects.queue(name, capability={"cpu": str(25 * size + 10)}),
            objects.node(name, labels={"wave": name}, taints=[taint]),
        ],
        jobs=[*expiring, *completing, failing, hopeless],
        endings=endings | {_name_of(failing): "Failed", _name_of(hopeless): "Pending"},
        plain_pods=[pod(objects.pod, "plain", n) for n in range(2 * size)],
        agent_pods=[pod(objects.agent_pod, "agent", n) for n in range(24 * size)],
    )


def _name_of(obj):
    return obj["metadata"]["name"]
