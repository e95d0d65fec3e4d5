"""The engine as it runs on Kubernetes, with no cluster behind it."""

import itertools

from lahar.api.changes import Change, Intent, SetStatus
from lahar.api.kinds import ALL_KINDS
from lahar.api.objects import key_of
from lahar.api.plans import Verdict
from lahar.scheduling.config import load_config
from lahar.scheduling.scheduler import Scheduler
from tests.support.objects import queue

CONFIG = load_config()


class Mirror:
    """What the scheduler sees of a cluster. A placed pod keeps its intent, and is never bound."""

    def __init__(self, *objects, config=None):
        self.scheduler = Scheduler(config or CONFIG, on_kubernetes=True)
        self.objects, self.placed, self.statuses, self.warnings = {}, {}, {}, []
        self.now, self._versions = 0, itertools.count(1)
        self.apply(queue("default"), *objects)

    def apply(self, *objects):
        for obj in objects:
            name, version = obj["metadata"]["name"], next(self._versions)
            identity = {"uid": f"uid-{name}", "creationTimestamp": "2026-01-01T00:00:00Z"}
            versions = {"resourceVersion": str(version), "generation": version}
            obj = obj | {"metadata": obj["metadata"] | identity | versions}
            self.objects[obj["kind"], name] = obj
            self.scheduler.observe(Change(obj["kind"], key_of(obj), obj))
        self.advance(0)

    def delete(self, kind, *names):
        for name in names:
            obj = self.objects.pop((kind, name))
            if kind == "Pod":
                self.placed.pop(name, None)
            self.scheduler.observe(Change(kind, ALL_KINDS[kind].key("", name), obj, deleted=True))
        self.advance(0)

    def give_up(self, *names):
        """As the binder does."""
        for name in names:
            obj, intent = self.objects["Pod", name], Intent(self.placed.pop(name), "", "", 0, True)
            self.scheduler.observe(Change("Pod", key_of(obj), obj, intent=intent))
            self.scheduler.observe(Change("Pod", key_of(obj), obj))
        self.advance(0)

    def advance(self, seconds):
        scheduler = self.scheduler
        self.now += seconds
        while (due := scheduler.next_due()) is not None and due <= self.now:
            plans = scheduler.schedule(self.now)
            scheduler.settle([Verdict()] * len(plans), self.now)
            for placement in (each for plan in plans for each in plan.placements):
                self.placed[placement.pod.removeprefix("default/")] = placement.node
            for write in scheduler.report(self.now):
                if isinstance(write, SetStatus):
                    self.statuses[write.key.removeprefix("default/")] = write.status
                else:
                    self.warnings.append(write.object["message"])

    def why(self, name):
        return self.scheduler.explain(self.scheduler.state.gangs[f"default/{name}"])

    def condition(self, name):
        (found,) = self.statuses[name]["conditions"]
        return found
