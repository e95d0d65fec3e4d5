"""The cluster, and what its users ask of it: more than fits, so that every GPU is contested."""

import itertools
from collections.abc import Iterator
from random import Random

from lahar.api import names
from lahar.api.objects import Json
from lahar.api.resources import GPU
from tests.support import objects
from tests.support.serving import model_serving, role

NODES, GPUS_PER_NODE = 12, 8
# Each queue's GPUs. Together they may ask for half as much again as there is.
CAPABILITIES = {"research": 56, "product": 56, "agents": 32}
PRIORITIES = {"low": 10, "middle": 100, "high": 1000}
SCHEDULER_CONFIG = """
actions: enqueue, allocate, preempt, reclaim, backfill
tiers:
- plugins:
  - {name: priority}
  - {name: gang, arguments: {gang.release-after: 5s}}
  - {name: conformance}
- plugins: [{name: drf}, {name: predicates}, {name: proportion}, {name: nodeorder}, {name: binpack}]
"""

_TEAMS = ("research", "product")
_PROBED_QUEUES = (*CAPABILITIES, names.DEFAULT_QUEUE)
_SHAPES = ((1, 1), (1, 8), (2, 4), (4, 1), (4, 2), (4, 4), (8, 1), (2, 8))  # Pods, and their GPUs.
_RESTART_WHOLE = [{"event": "PodEvicted", "action": "RestartJob"}]


def cluster() -> list[Json]:
    queues = [objects.queue(name, capability={GPU: str(n)}) for name, n in CAPABILITIES.items()]
    classes = [objects.manifest("PriorityClass", name, value=n) for name, n in PRIORITIES.items()]
    without_status = ({k: v for k, v in each.items() if k != "status"} for each in queues)
    return [*without_status, *classes, *(node(f"node-{index}") for index in range(NODES))]


def node(name: str) -> Json:
    labels = {names.SIMULATED_NODE: "custom"}
    made = objects.node(name, cpu=64, memory="512Gi", gpus=GPUS_PER_NODE, labels=labels)
    made["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    return made


def jobs(seed: int) -> Iterator[Json]:
    """Gangs that end within seconds. Some are elastic, restart as a whole, or clean up after."""
    random = Random(f"jobs {seed}")
    for number in itertools.count():
        pods, gpus = random.choice(_SHAPES)
        spec: Json = {"priorityClassName": random.choice(("middle", "high")), "maxRetry": 1000}
        if random.random() < 0.3:
            spec["policies"] = _RESTART_WHOLE
        elif random.random() < 0.2:
            spec["minAvailable"] = max(1, pods // 2)
        if random.random() < 0.3:
            spec["ttlSecondsAfterFinished"] = 40
        seconds = round(random.uniform(0.5, 3), 1)
        yield _job(f"job-{number}", pods, gpus, seconds, queue=random.choice(_TEAMS), **spec)


def residents(seed: int, act: int) -> list[Json]:
    """Gangs that never end, and are the victims."""
    random = Random(f"residents {seed} {act}")
    spec = {"priorityClassName": "low", "maxRetry": 1000}
    shapes = [random.choice(_SHAPES[2:]) for _ in range(8)]
    engines = role(workers=1, container={"resources": {"limits": {GPU: "2"}}})
    return [
        *(
            _job(f"resident-{act}-{n}", pods, gpus, None, queue=_TEAMS[n % 2], **spec)
            for n, (pods, gpus) in enumerate(shapes)
        ),
        model_serving(engines, name=f"model-{act}", replicas=2),
    ]


def agent_pods(seed: int) -> Iterator[Json]:
    random = Random(f"agents {seed}")
    for number in itertools.count():
        yield _agent_pod(f"agent-{number}", random.choice((0, 1, 1, 2)), random.choice((1, 2)))


def probes(name: str) -> tuple[list[Json], Json]:
    """Gangs and an agent pod for which there is always room. Each queue has one scheduler."""
    gangs = [_job(f"{name}-{queue}", 2, 0, 0.2, queue=queue) for queue in _PROBED_QUEUES]
    return gangs, _agent_pod(name, 0, 0.2)


def fillers(act: int) -> list[Json]:
    """Gangs that need all of each queue's quota, and all of the cluster. Any leak stops them."""
    quotas = {**CAPABILITIES, names.DEFAULT_QUEUE: NODES * GPUS_PER_NODE}
    return [
        _job(f"all-of-{queue}-{act}", gpus // GPUS_PER_NODE, GPUS_PER_NODE, 0.2, queue=queue)
        for queue, gpus in quotas.items()
    ]


def _job(name: str, pods: int, gpus: int, seconds: float | None, **spec: object) -> Json:
    run_for = seconds and f"{seconds}s"
    task = objects.task("w", pods, run_for=run_for, **_pod_fields(gpus))
    return objects.job(name, task, **spec)


def _agent_pod(name: str, gpus: int, seconds: float) -> Json:
    notes = {names.RUN_FOR: f"{seconds}s", names.POD_QUEUE_NAME: "agents"}
    return objects.agent_pod(name, annotations=notes, **_pod_fields(gpus))


def _pod_fields(gpus: int) -> Json:
    amounts = objects.quantities(cpu="100m", gpus=gpus or None)
    container = {"resources": {"requests": amounts, "limits": amounts}}
    return {"container": container, "terminationGracePeriodSeconds": 1}
