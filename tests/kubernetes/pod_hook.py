"""A mutating webhook on the creation of a site's pods."""

import base64
import json

from tests.support.objects import pod_spec
from tests.support.webhook import PROBE, Webhook


class PodHook(Webhook):
    """`patch` gives a JSON patch for a pod. `creates` has each real request, dry runs aside."""

    sort, operation = "mutating", "CREATE"

    def __init__(self, site):
        super().__init__(site)
        self.patch = lambda pod: []
        self.creates = []

    def _review(self, request):
        if not request["dryRun"]:
            self.creates.append(request)
        patch = base64.b64encode(json.dumps(self.patch(request["object"])).encode()).decode()
        return super()._review(request) | {"patchType": "JSONPatch", "patch": patch}

    def _probe(self):
        probe = {"metadata": {"name": PROBE}, "spec": pod_spec()}
        self._site.plane.request("POST", f"{self._pods}?dryRun=All", probe)
