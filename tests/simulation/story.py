"""A simulation's result, in the terms in which scenarios state their outcomes."""

from collections import Counter

from lahar.api.manifests import Manifest
from lahar.simulation.simulate import simulate


class Story:
    """`starts`, `evicted` and `running` count pods. A pod with no job goes by its own name."""

    def __init__(self, result):
        assert result["summary"]["promiseViolations"] == []
        self.pods = [each | {"job": each["job"] or each["name"]} for each in result["pods"]]
        self.waiting = {each["job"]: each for each in result["waiting"]}
        self.evicted, self.running = (
            dict(Counter(each["job"] for each in self.pods if each["outcome"] == outcome))
            for outcome in ("evicted", "running")
        )

    def starts(self, job):
        """By time."""
        times = (each["started"] for each in self.pods if each["job"] == job)
        return dict(Counter(time for time in times if time is not None))

    def start(self, job):
        """Of a job that started once, and all together."""
        (time,) = self.starts(job)
        return time


def story_of(*objects, config, until=7200):
    return Story(simulate([Manifest(obj, "test") for obj in objects], config, until).result)


def annotated(obj, annotations):
    metadata = obj["metadata"]
    return obj | {
        "metadata": metadata | {"annotations": metadata.get("annotations", {}) | annotations}
    }


def at(seconds, obj):
    return annotated(obj, {"lahar/arrive-after": f"{seconds}s"})


def with_spec(obj, **fields):
    return obj | {"spec": obj["spec"] | fields}
