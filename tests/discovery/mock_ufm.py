"""UFM's one page that discovery reads, on loopback."""

import base64

from tests.discovery.outputs import ufm_ports
from tests.support.loopback_server import LoopbackServer
from tests.support.objects import manifest

PORTS = "ufmRest/resources/ports"
PASSWORD = "pässword:1"


def credentials(namespace, **entries):
    entries = {"username": "admin", "password": PASSWORD + "\n"} | entries
    data = {key: base64.b64encode(text.encode()).decode() for key, text in entries.items()}
    return manifest("Secret", "ufm-credentials", namespace, data=data)


class MockUfm(LoopbackServer):
    def __init__(self, cables, tls=None):
        super().__init__(tls)
        self.show(ufm_ports(cables))

    def show(self, answer):
        self.answers[PORTS] = answer

    def _handler(self):
        login = base64.b64encode(f"admin:{PASSWORD}".encode()).decode()

        class Handler(super()._handler()):
            def do_GET(self):
                if self.headers["Authorization"] == f"Basic {login}":
                    super().do_GET()
                else:
                    self.send_error(401)

        return Handler
