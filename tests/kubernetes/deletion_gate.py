"""A validating webhook on the deletion of a site's pods."""

from tests.support.objects import pod
from tests.support.webhook import PROBE, Webhook


class DeletionGate(Webhook):
    operation = "DELETE"

    def __enter__(self):
        self._site.create(pod(PROBE, schedulerName="nobody"))
        return super().__enter__()

    def _probe(self):
        self._site.plane.request("DELETE", f"{self._pods}/{PROBE}?dryRun=All")
