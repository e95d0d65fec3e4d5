"""Asking a mock of UFM; and the real controllers on a real Redis."""

import socket
import ssl
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from lahar.discovery.config import Source
from lahar_certificates.issuing import issue, make_authority
from lahar_controllers.ufm import fetch_wiring
from tests.discovery.mock_ufm import PASSWORD, PORTS, MockUfm, credentials
from tests.discovery.outputs import fat_tree, ibnetdiscover, ufm_ports
from tests.discovery.world import (
    NAME,
    NAMESPACE,
    config_map,
    config_text,
    reports,
    shape_of,
    source,
    ufm,
)
from tests.services.deployment import Deployment, logged, metric, start
from tests.support.loopback_server import Raw
from tests.support.objects import node
from tests.support.waiting import eventually_async

CABLES = fat_tree(pods=1, hosts=1)


async def ask(server, verifies_tls=True, **secret):
    asked = Source("ufm", endpoint=server.url, verifies_tls=verifies_tls, secret="a/login")
    return set((await fetch_wiring(asked, credentials("a", **secret))).leaves)


async def test_a_certificate_is_checked_unless_the_config_says_otherwise(tmp_path):
    now = datetime.now(UTC)
    authority = make_authority(now, now + timedelta(days=1))
    pair = issue(authority, ["127.0.0.1"], now, now + timedelta(days=1))
    (tmp_path / "pem").write_text(pair.certificate + pair.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pem")
    with MockUfm(CABLES, tls) as server:
        with pytest.raises(ValueError, match="certificate is not trusted"):
            await ask(server)
        with pytest.raises(ValueError, match="is not a PEM certificate"):
            await ask(server, **{"ca.crt": "junk"})
        assert await ask(server, **{"ca.crt": authority.certificate}) == {"n0", "n1"}
        assert await ask(server, verifies_tls=False) == {"n0", "n1"}


@pytest.mark.parametrize(
    ("answer", "secret", "said"),
    [
        ([], {"password": "private"}, "it answered with HTTP 401"),
        ([], {"username": ""}, "the Secret a/login has no username"),
        (Raw(b"private", 500), {}, "it answered with HTTP 500"),
        (Raw(b"", 302, (("Location", "/elsewhere"),)), {}, "it answered with HTTP 302"),
        (Raw(b"<html>private</html>"), {}, "the answer is not JSON"),
        (None, {}, "the answer broke off"),
    ],
)
async def test_a_failure_is_named_without_the_password_or_the_answer(answer, secret, said):
    with MockUfm([]) as server:
        server.show(answer)
        with pytest.raises(ValueError, match=said) as failure:
            await ask(server, **secret)
    assert "private" not in str(failure.value) and not server.asked("elsewhere")


async def test_a_server_that_is_away_is_named():
    with socket.socket() as deaf:  # Bound, so that no other test's server gets the port.
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ValueError, match="it cannot be reached"):
            await ask(SimpleNamespace(url=f"http://127.0.0.1:{deaf.getsockname()[1]}"))


async def test_the_controllers_follow_the_config_and_outlast_failures(
    tmp_path, redis_url, key_prefix
):
    async with Deployment(tmp_path, redis_url, key_prefix) as deployment:
        site, controllers = deployment.site, deployment.service("controllers")

        async def until_shape(shape):
            async def is_so():
                stored = await site.all("HyperNode")
                counts = [each.get("status", {}).get("nodeCount") for each in stored]
                is_counted = counts == [len(each["spec"]["members"]) for each in stored]
                return is_counted and shape_of(stored) == shape

            await eventually_async(is_so)

        async def until_told(text):
            async def is_told():
                return any(text in each["message"] for each in await site.all("Event"))

            await eventually_async(is_told)

        async def configure(text):
            stored = await site.snapshot.get("ConfigMap", f"{NAMESPACE}/{NAME}")
            await site.replace(stored | {"data": config_map(text)["data"]})

        with MockUfm(CABLES) as server:
            config = config_map(config_text(ufm(server.url) | {"interval": "1s"}))
            await site.create(node("n0"), node("n1"), config)
            start(controllers)
            await until_told("the Secret volcano-system/ufm-credentials does not exist")
            await site.create(credentials(NAMESPACE))
            await until_shape("((n0) (n1))")

            await configure("networkTopologyDiscovery: [{sorce: ufm}]")
            await until_told("the nearest valid one is 'source'")
            server.show(ufm_ports([("n0", "leaf00"), ("n1", "leaf00")]))
            await until_shape("((n0 n1))")
            assert server.asked(PORTS)

            server.show(Raw(b"", 503))
            await eventually_async(lambda: "answered with HTTP 503" in controllers.log.read_text())
            await until_shape("((n0 n1))")
            assert metric(controllers, "lahar_discovery_warnings", reason="DiscoveryFailed") == 1
            assert metric(controllers, "lahar_discovery_hypernodes", source="ufm") == 2

            await site.create(reports("fabric", {"scan": ibnetdiscover([("a", "switch")])}))
            await configure(config_text(source("ibnetdiscover", configMaps=[{"name": "fabric"}])))
            await until_shape("((n0 n1)) (a)")
        assert metric(controllers, "lahar_discovery_warnings") == 0
        assert logged(controllers, "a warning has ended") and PASSWORD not in str(
            logged(controllers)
        )
