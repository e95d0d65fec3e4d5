"""`lahar serve certificates`, with a real API server and with none."""

import asyncio
import stat
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from lahar.api.errors import LaharError
from lahar.runtime.tls import server_context
from lahar_certificates.in_cluster import InCluster
from lahar_certificates.in_folder import InFolder
from lahar_certificates.issuing import Pair
from tests.security.parts import NAMES, Served, mount
from tests.support.chart import render
from tests.support.waiting import eventually

WEBHOOKS = [
    f"/apis/admissionregistration.k8s.io/v1/{action}webhookconfigurations/lahar"
    for action in ("mutating", "validating")
]


def secret(plane, namespace, name):
    found = plane.request("GET", f"/api/v1/namespaces/{namespace}/secrets/{name}")
    return found and {key: b64decode(value).decode() for key, value in found["data"].items()}


def webhooks(plane):
    return [each for path in WEBHOOKS for each in plane.request("GET", path)["webhooks"]]


def bundles(plane):
    return {
        b64decode(each["clientConfig"].get("caBundle", "")).decode() for each in webhooks(plane)
    }


def test_two_replicas_with_the_charts_rights_publish_one_ca_and_put_it_back(plane, tmp_path):
    kinds = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
    chart = render(namespace="default")
    rights = [e for e in chart if e["kind"] in kinds and "certificates" in e["metadata"]["name"]]
    hooks = [each for each in chart if each["kind"].endswith("WebhookConfiguration")]
    plane.kubectl("create", "--validate=false", "-f", "-", input=yaml.safe_dump_all(rights + hooks))
    order = [each["name"] for each in webhooks(plane)]
    token = plane.token_of("default", "lahar-certificates")
    settings = {
        "kubeconfig": plane.write_kubeconfig("certificates", token=token),
        "namespace": "default",
        "secret": "lahar-tls",
        "webhook_configuration": "lahar",
    }
    with (
        Served("certificates", tmp_path, names="Old.example, 127.0.0.1", **settings) as old,
        Served("certificates", tmp_path, names="new.example,127.0.0.1", **settings) as new,
    ):
        old.until_ready(), new.until_ready()
        files = secret(plane, "default", "lahar-tls")
        assert Pair(files["tls.crt"], "").names == {"old.example", "new.example", "127.0.0.1"}
        assert server_context(mount(tmp_path / "tls", files))
        public = plane.request("GET", "/api/v1/namespaces/default/configmaps/lahar-tls-ca")
        assert bundles(plane) == {files["ca.crt"]} == set(public["data"].values())

        for index, path in enumerate(WEBHOOKS, start=1):
            blanking = [{"op": "remove", "path": f"/webhooks/{index}/clientConfig/caBundle"}]
            plane.request("PATCH", path, blanking, "application/json-patch+json")
        plane.request("DELETE", "/api/v1/namespaces/default/secrets/lahar-tls")
        eventually(lambda: secret(plane, "default", "lahar-tls") == files)
        eventually(lambda: bundles(plane) == {files["ca.crt"]})
        assert [each["name"] for each in webhooks(plane)] == order
        assert "lahar_certificate_failures_total 0.0" in old.page("/metrics")
    assert not (tmp_path / "home").exists()  # A pod's file system is read-only.


async def test_racing_replicas_renew_once_and_then_write_nothing(plane, kube):
    replicas = [InCluster(kube, "default", "raced", "absent") for _ in range(4)]

    async def race(days):
        now = datetime.now(UTC) + timedelta(days=days)
        kept = await asyncio.gather(*(each.keep(NAMES, now) for each in replicas))
        files = secret(plane, "default", "raced")
        assert all(each.files == files for each in kept)
        return files

    def versions():
        listed = plane.request("GET", "/api/v1/namespaces/default/secrets")["items"]
        return [each["metadata"]["resourceVersion"] for each in listed]

    first, written = await race(0), versions()
    assert await race(59) == first and versions() == written
    renewed = await race(61)
    assert renewed["ca.crt"] == first["ca.crt"] and renewed["tls.key"] != first["tls.key"]
    overlapping = (await race(9 * 365))["ca.crt"]
    assert overlapping.startswith(first["ca.crt"]) and overlapping.count("BEGIN") == 2

    plane.request("DELETE", "/api/v1/namespaces/default/secrets/raced-ca")  # As after a leak.
    assert first["ca.crt"] not in (await race(0))["ca.crt"]


async def test_someone_elses_secret_is_left_alone(plane, kube):
    theirs = {"metadata": {"name": "theirs"}, "stringData": {"tls.crt": "precious"}}
    plane.request("POST", "/api/v1/namespaces/default/secrets", theirs)
    with pytest.raises(LaharError, match="secrets/theirs in default is not Lahar's"):
        await InCluster(kube, "default", "theirs", "").keep(NAMES, datetime.now(UTC))
    assert secret(plane, "default", "theirs") == {"tls.crt": "precious"}


async def test_with_no_cluster_it_writes_files_and_tokens_and_renews_what_it_finds(tmp_path):
    home, output = tmp_path / "home", tmp_path / "tls"
    before = await InFolder(home, output).keep(NAMES, datetime.now(UTC) - timedelta(days=70))
    with Served("certificates", tmp_path, names="localhost", output_dir=output) as service:
        service.until_ready()
        service.process.terminate()
        assert service.process.wait(30) == 0
    assert sorted(each.name for each in output.iterdir()) == ["ca.crt", "tls.crt", "tls.key"]
    assert (output / "ca.crt").read_text() == before.bundle
    assert Pair((output / "tls.crt").read_text(), "").expires > before.serving.expires
    private = [output / "tls.key", home / "keyring.json", home / "token"]
    for file in (*private, home / "service-tokens" / "binder"):
        assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"names": "a,,b"}, "--names: Value error, '' is no host name or IP address"),
        ({"names": "a", "secret": "tls"}, "give either --namespace and --secret"),
    ],
    ids=["names", "place"],
)
def test_wrong_settings_are_explained(tmp_path, settings, cause):
    with Served("certificates", tmp_path, output_dir=tmp_path, **settings) as service:
        assert service.process.wait(60) == 1
    assert service.log.read_text().startswith(f"error: {cause}")
