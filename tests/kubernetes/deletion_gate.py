"""A gate as that on Bindings, on the deletion of a site's pods."""

from tests.support.binding_gate import BindingGate
from tests.support.objects import pod
from tests.support.webhook import PROBE


class DeletionGate(BindingGate):
    operation, resource = "DELETE", "pods"

    def __enter__(self):
        self._site.create(pod(PROBE, schedulerName="nobody"))
        return super().__enter__()

    def _probe(self):
        self._site.plane.request("DELETE", f"{self._pods}/{PROBE}?dryRun=All")
