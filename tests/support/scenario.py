"""A cluster in virtual time, for tests that read as scenarios. The promises are always checked."""

import copy
import json
from collections import Counter

from lahar.api import names
from lahar.api.admission import admit
from lahar.api.changes import Change, Create, Delete, Replace
from lahar.api.jobs import job_phase, pod_group_name
from lahar.api.kinds import KINDS
from lahar.api.manifests import Manifest
from lahar.api.objects import annotations_of, key_of, labels_of, make_key, version_of
from lahar.api.pods import ENDED_PHASES, is_terminating, node_of, phase_of
from lahar.promises import PromiseChecker
from lahar.scheduling.config import load_config
from lahar.scheduling.scheduler import Scheduler
from lahar.simulation.world import World
from tests.support.objects import job, pod, pod_group, task

ALL_ACTIONS = "enqueue, allocate, backfill"
EVICTING = "enqueue, allocate, preempt, reclaim, backfill"


def plugin(name, arguments=None, **switches):
    return {"name": name, "arguments": arguments or {}, **switches}


def only(*plugins, actions=ALL_ACTIONS, hold=None):
    """A config of just these plugins. `hold` has the arguments of that name, without the prefix."""
    document = {"actions": actions, "tiers": [{"plugins": plugins}]}
    if hold:
        arguments = {f"hold.{key}": value for key, value in hold.items()}
        document["configurations"] = [{"name": "allocate", "arguments": arguments}]
    return load_config(json.dumps(document).encode(), "test.conf")


def default_but(*changed, without=(), **options):
    """The default config, with some plugins changed, added or left out."""
    plugins = {each.name: plugin(each.name, each.arguments) for each in load_config().plugins}
    plugins |= {each["name"]: each for each in changed}
    return only(*(each for name, each in plugins.items() if name not in without), **options)


def gang(name, size=1, queue="default", **task_fields):
    """A job of one task, `w`, that needs all of its pods."""
    return job(name, task(replicas=size, **task_fields), queue=queue)


def elastic(name, size, queue="default", **task_fields):
    """A job of one task, `w`, that needs only one of its pods."""
    return job(name, task(replicas=size, minimum=1, **task_fields), queue=queue)


def bare_gang(name, size, **pod_fields):
    """A PodGroup and its pods, which no controller replaces."""
    return [pod_group(name, size), *(pod(f"{name}-{i}", name, **pod_fields) for i in range(size))]


class Scenario:
    """Every step runs until nothing more is due. "Work" is a job, a PodGroup or a lone pod."""

    def __init__(self, *objects, config=None):
        self.config = config or load_config()
        self.checker = PromiseChecker()
        self.history = []
        self.world = World(self.config, [self.checker.observe, self.history.extend])
        self.checker.minds_topology = self.world.scheduler.enforces_topology
        self.apply(*objects)

    def apply(self, *objects):
        self.write(*self.admit(*objects))

    def admit(self, *objects):
        """The writes that `lahar apply` would make."""
        admitted = admit([Manifest(obj, "test") for obj in objects], self.world.cluster.objects)
        return [
            Replace(each.object, version_of(each.current)) if each.current else Create(each.object)
            for each in admitted
        ]

    def write(self, *writes):
        """Past admission, as another controller might."""
        self.world.write(writes)
        self.world.settle()
        assert self.checker.violations == []

    def deletion(self, kind, name, **options):
        obj = self.get(kind, name)
        return Delete(kind, key_of(obj), obj["metadata"]["uid"], **options)

    def delete(self, kind, name):
        """With no grace period, for the pods of a job too."""
        self.write(self.deletion(kind, name, force=True))
        if kind == "Job":
            leaving = (each for each in self.pods(name) if is_terminating(each))
            self.write(*(self.deletion("Pod", key_of(each), force=True) for each in leaving))

    def advance(self, seconds):
        self.world.run_until(self.world.now + seconds)
        self.write()

    def restart_scheduler(self):
        scheduler = self.world.scheduler = Scheduler(self.config)
        self.show_everything_to(scheduler)
        self.write()

    def show_everything_to(self, reader):
        for kind, objects in self.world.cluster.objects.items():
            for key, obj in objects.items() if kind in reader.kinds else ():
                reader.observe(Change(kind, key, obj))

    def get(self, kind, name):
        """A copy, or None. A bare name is in the default namespace."""
        key = name if "/" in name else KINDS[kind].key("", name)
        return copy.deepcopy(self.world.cluster.objects[kind].get(key))

    def names(self, kind):
        return sorted(obj["metadata"]["name"] for obj in self.world.cluster.objects[kind].values())

    def pods(self, work=None):
        pods = self.world.cluster.objects["Pod"].values()
        return [each for each in pods if work in (None, _work_of(each))]

    def placed(self):
        """How many members each piece of work has on nodes."""
        return dict(Counter(_work_of(each) for each in self.pods() if _is_placed(each)))

    def nodes_of(self, work):
        return sorted(node_of(each) for each in self.pods(work) if _is_placed(each))

    def phase(self, job_name):
        return job_phase(self.get("Job", job_name))

    def group(self, work):
        owner = self.get("Job", work)
        if not owner:
            return self.get("PodGroup", work)
        return self.get("PodGroup", make_key(owner["metadata"]["namespace"], pod_group_name(owner)))

    def conditions(self, work):
        return {each["type"]: each for each in self.group(work)["status"].get("conditions", ())}

    def why(self, work):
        """What `lahar explain` is told."""
        scheduler, group = self.world.scheduler, self.group(work)
        if group:
            return scheduler.explain(scheduler.state.gangs[key_of(group)])
        key, agents = key_of(self.pods(work)[0]), self.world.agents
        if agents and agents.is_waiting(key):
            return agents.explain(key, self.world.now)
        return scheduler.explain(scheduler.state.pods[key].gang)

    def events(self):
        return [
            (each["involvedObject"]["kind"], each["involvedObject"]["name"], each["reason"])
            for each in self.world.cluster.objects["Event"].values()
        ]


def _work_of(obj):
    group = annotations_of(obj).get(names.GROUP_NAME)
    return labels_of(obj).get(names.JOB_NAME) or group or obj["metadata"]["name"]


def _is_placed(obj):
    return node_of(obj) and not is_terminating(obj) and phase_of(obj) not in ENDED_PHASES
