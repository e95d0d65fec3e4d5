from contextlib import closing
from http.client import HTTPConnection

from lahar.runtime import probes
from tests.support.ports import free_ports
from tests.support.waiting import eventually, eventually_async


async def test_a_service_is_alive_only_while_its_event_loop_turns(monkeypatch):
    def liveness():
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/healthz")
            return connection.getresponse().status

    monkeypatch.setattr(probes, "LONGEST_STALL", 0.5)
    (port,) = free_ports("127.0.0.1", 1)
    probes.Probes().start("127.0.0.1", port)
    eventually(lambda: liveness() == 503)  # It blocks the loop while it waits.
    await eventually_async(lambda: liveness() == 200)
