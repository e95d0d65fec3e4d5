"""A validating webhook on Bindings, with which a test delays them or refuses them."""

import threading

from tests.support.webhook import PROBE, Webhook


class BindingGate(Webhook):
    """`holds` and `refuses` are predicates on a pod's name. `held` names those that wait here."""

    operation, resource = "CREATE", "pods/binding"

    def __init__(self, site):
        super().__init__(site)
        self.holds = self.refuses = lambda name: False
        self.held = set()
        self.refusal_code = 403
        self._opened = threading.Event()

    def stop_holding(self):
        """Those that are held already stay so."""
        self.holds = lambda name: False

    def release(self):
        self.stop_holding()
        self._opened.set()

    def __exit__(self, *_):
        self.release()
        super().__exit__()

    def _answer(self, request):
        name = request["name"]
        if self.holds(name):
            self.held.add(name)
            self._opened.wait()
        refusal = {"status": {"code": self.refusal_code, "message": "policy forbids it"}}
        return {"allowed": not self.refuses(name)} | refusal

    def _probe(self):
        binding = {"metadata": {"name": PROBE}, "target": {"name": "nowhere"}}
        self._site.plane.request("POST", f"{self._pods}/{PROBE}/binding", binding)
