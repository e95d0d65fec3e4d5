"""The verdict, from the objects' history and the clients' receipts. It never reads the ledger."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from chaos.users import Receipts
from lahar.api import names
from lahar.api.changes import Change
from lahar.api.evictions import eviction_cause
from lahar.api.jobs import job_phase
from lahar.api.kinds import JOB, NODE, POD, POD_GROUP, QUEUE
from lahar.api.objects import Json, controller_of, key_of, version_of
from lahar.api.pods import PodPhase, node_of, phase_of
from lahar.api.times import parse_timestamp
from lahar.promises import PromiseChecker

KINDS_JUDGED = (NODE, QUEUE, POD_GROUP, POD, JOB)
# On Kubernetes a Binding may land on a node that has gone, while a fault holds the news up.
NODES_LINGER = 60.0


@dataclass
class _Lives:
    """What became of each job and pod."""

    job_uids: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    last_phases: dict[str, str] = field(default_factory=dict)
    succeeded: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # By job.
    nodes: dict[str, str] = field(default_factory=dict)  # By a pod's UID.
    bound_names: set[str] = field(default_factory=set)
    evicted: set[str] = field(default_factory=set)

    def note(self, obj: Json) -> None:
        name, uid = obj["metadata"]["name"], obj["metadata"]["uid"]
        if obj["kind"] == JOB:
            self.job_uids[name].add(uid)
            self.last_phases[name] = job_phase(obj)
        elif obj["kind"] == POD and node_of(obj):
            self.nodes[uid] = node_of(obj)
            self.bound_names.add(name)
            if phase_of(obj) == PodPhase.SUCCEEDED and (owner := controller_of(obj)):
                self.succeeded[owner["name"]].add(name)
            if eviction_cause(obj) is not None:
                self.evicted.add(uid)


@dataclass(frozen=True)
class Verdict:
    violations: list[str]
    bindings: int
    evictions: int


def judge(events: Iterable[Json], receipts: Receipts, *, binds_one_by_one: bool) -> Verdict:
    """The events are a watch's, of all kinds, in any order."""
    history = sorted(events, key=lambda event: int(version_of(event["object"])))
    checker = PromiseChecker(live=True, one_by_one=binds_one_by_one)
    lives = _Lives()
    steps = _steps(history, lives)
    for step in _with_lingering_nodes(steps) if binds_one_by_one else steps:
        checker.observe(step, judge_all=True)
    violations = [*checker.violations, *_broken_words(receipts, lives)]
    return Verdict(violations, len(lives.nodes), len(lives.evicted))


def partial_gangs(objects: Iterable[Json]) -> list[str]:
    checker = PromiseChecker(one_by_one=True)
    checker.observe(Change(each["kind"], key_of(each), each) for each in objects)
    return checker.partial_gangs()


def _steps(history: Sequence[Json], lives: _Lives) -> Iterator[list[Change]]:
    """A watch shows no commits. Bindings with no other write between them count as one."""
    bindings: list[Change] = []
    latest = 0
    for event in history:
        obj, version = event["object"], int(version_of(event["object"]))
        change = Change(obj["kind"], key_of(obj), obj, event["type"] == "DELETED")
        binds = change.kind == POD and node_of(obj) and obj["metadata"]["uid"] not in lives.nodes
        lives.note(obj)
        if bindings and not (binds and version == latest + 1):
            yield bindings
            bindings = []
        if binds:
            bindings.append(change)
            latest = version
        else:
            yield [change]
    if bindings:
        yield bindings


def _with_lingering_nodes(steps: Iterable[list[Change]]) -> Iterator[list[Change]]:
    """A history has no clock but the youngest object in it."""
    now = 0.0
    lingering: dict[str, tuple[float, list[Change]]] = {}
    for step in steps:
        first = step[0]
        now = max(now, parse_timestamp(first.object["metadata"]["creationTimestamp"]))
        for name in [name for name, (until, _) in lingering.items() if until < now]:
            yield lingering.pop(name)[1]
        if first.kind == NODE:
            lingering.pop(first.key, None)
        if first.kind == NODE and first.deleted:
            lingering[first.key] = now + NODES_LINGER, step
        else:
            yield step


def _broken_words(receipts: Receipts, lives: _Lives) -> Iterator[str]:
    for name, job in receipts.jobs.items():
        yield from (
            f"job {name} {fault}" for fault in _faults_of(job, lives, name in receipts.found)
        )
    for pod in receipts.placed:
        if (node := lives.nodes.get(pod.uid, "no node")) != pod.node:
            yield f"pod {pod.name} was said to be on {pod.node}, and was on {node}"
    for name in lives.bound_names.intersection(receipts.withdrawn):
        yield f"pod {name} was said to be withdrawn, and got a node"
    for error, times in Counter(receipts.wrong_errors).items():
        yield f"a client with a valid request was told, {times} times: {error}"


def _faults_of(job: Json, lives: _Lives, was_found: bool) -> Iterator[str]:
    name, (task,) = job["metadata"]["name"], job["spec"]["tasks"]
    if not (uids := lives.job_uids[name]):
        yield "was acknowledged, and never stored"
        return
    if len(uids) > 1:
        yield f"was stored {len(uids)} times"
    if not was_found and "ttlSecondsAfterFinished" not in job["spec"]:
        yield "was acknowledged, and vanished"
    phase, ran = lives.last_phases[name], len(lives.succeeded[name])
    if names.RUN_FOR not in task["template"]["metadata"]["annotations"]:
        if phase not in ("Pending", "Running", "Restarting"):
            yield f"should run for ever, and is {phase}"
    elif phase != "Completed":
        yield f"was acknowledged, and was last seen {phase}"
    elif ran < job["spec"].get("minAvailable", task["replicas"]):
        yield f"is Completed, though only {ran} of its pods succeeded"
