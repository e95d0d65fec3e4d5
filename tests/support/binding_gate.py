"""A validating webhook on Bindings."""

from tests.support.webhook import PROBE, Webhook


class BindingGate(Webhook):
    operation, resource = "CREATE", "pods/binding"

    def _probe(self):
        binding = {"metadata": {"name": PROBE}, "target": {"name": "nowhere"}}
        self._site.plane.request("POST", f"{self._pods}/{PROBE}/binding", binding)
