"""A validating webhook on the deletion of a site's pods, served as the gate on Bindings is."""

from tests.support.binding_gate import BindingGate
from tests.support.objects import pod
from tests.support.waiting import eventually

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


class DeletionGate(BindingGate):
    def _has_seen_a_deletion(self):
        path = f"/api/v1/namespaces/{self._site.namespace}/pods/probe?dryRun=All"
        self._site.plane.request("DELETE", path)
        return "probe" in self.seen

    def __enter__(self):
        super().__enter__()
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        rules = [rule | {"operations": ["DELETE"]}]
        patch = [{"op": "replace", "path": "/webhooks/0/rules", "value": rules}]
        path = f"{_CONFIGURATIONS}/{self._site.namespace}"
        self._site.plane.request("PATCH", path, patch, "application/json-patch+json")
        self._site.create(pod("probe", schedulerName="nobody"))
        eventually(self._has_seen_a_deletion)
        return self
