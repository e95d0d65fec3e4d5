"""Lahar's promises, judged from the API server's own record of what happened."""

import json

from lahar.api.changes import Change
from lahar.api.objects import key_of, version_of
from lahar.kube.paths import collection_path
from lahar.promises import PromiseChecker
from tests.support.objects import manifest, node, pod, pod_group


class History:
    """From now on. `archive` is an API server with no watch cache, which can replay from etcd."""

    def __init__(self, site, archive):
        self._site = site
        self._archive = archive
        self._start = version_of(site.plane.request("GET", "/api/v1/namespaces?limit=1"))

    def judge(self):
        """A checker that has seen every change up to now, in the order in which etcd made them."""
        self._site.create(*(ends := markers(f"{self._site.namespace}-end")))
        events = [event for each in ends for event in replay(self._archive, self._start, each)]
        checker = PromiseChecker(one_by_one=True)
        for event in sorted(events, key=lambda event: int(version_of(event["object"]))):
            obj = event["object"]
            checker.observe([Change(obj["kind"], key_of(obj), obj, event["type"] == "DELETED")])
        return checker


def markers(name):
    """One harmless object of each kind that is judged, to end a history with."""
    return [
        node(name, cpu=0, pods=0),
        manifest("Queue", name, spec={"weight": 1}),
        pod_group(name, 1),
        pod(name, schedulerName="none"),
    ]


def replay(archive, since, marker):
    """The watch events of the marker's kind, after a version and before the marker was created."""
    path = f"{collection_path(marker['kind'])}?watch=true&resourceVersion={since}"
    with archive.open("GET", path) as stream:
        for event in map(json.loads, stream):
            assert event["type"] != "ERROR", event
            if event["object"]["metadata"]["name"] == marker["metadata"]["name"]:
                return
            yield event
    raise AssertionError(f"the history of {marker['kind']} was cut short")
