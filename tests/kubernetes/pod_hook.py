"""A mutating webhook on the creation of a site's pods, served as the gate on Bindings is."""

import base64
import json

from tests.support.binding_gate import BindingGate
from tests.support.objects import pod_spec
from tests.support.waiting import eventually

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


class PodHook(BindingGate):
    """`patch` gives a JSON patch for a pod. `creates` has each real request, dry runs aside."""

    def __init__(self, site):
        super().__init__(site)
        self.patch = lambda pod: []
        self.creates = []

    def _review(self, request):
        if not request["dryRun"]:
            self.creates.append(request)
        patch = base64.b64encode(json.dumps(self.patch(request["object"])).encode()).decode()
        return super()._review(request) | {"patchType": "JSONPatch", "patch": patch}

    def _is_in_force(self):
        path = f"/api/v1/namespaces/{self._site.namespace}/pods?dryRun=All"
        self._site.plane.request("POST", path, {"metadata": {"name": "probe"}, "spec": pod_spec()})
        return "probe" in self.seen

    def __enter__(self):
        self._serve()
        plane, namespace = self._site.plane, self._site.namespace
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        hook = {
            "name": "pods.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [rule | {"operations": ["CREATE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "clientConfig": {
                "url": f"https://127.0.0.1:{self._server.server_port}",
                "caBundle": base64.b64encode(plane.ca_file.read_bytes()).decode(),
            },
        }
        plane.request(
            "POST", _CONFIGURATIONS, {"metadata": {"name": namespace}, "webhooks": [hook]}
        )
        eventually(self._is_in_force)
        return self

    def __exit__(self, *_):
        self._site.plane.request("DELETE", f"{_CONFIGURATIONS}/{self._site.namespace}")
        super().__exit__()
