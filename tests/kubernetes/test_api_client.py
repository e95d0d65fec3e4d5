"""Lahar's client of the API server: pages, bookmarks, throttling and credentials."""

import asyncio
import base64
import json
import shutil
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest
import yaml
from kubernetes_asyncio.config import incluster_config
from prometheus_client import REGISTRY

from lahar.api.errors import LaharError
from lahar.api.objects import key_of
from lahar.kube import credentials
from lahar.kube.api import ApiError, KubeApi
from lahar.kube.paths import collection_path
from lahar_certificates.issuing import make_authority
from lahar_kube_sync import reflector
from lahar_kube_sync.differences import Differences
from lahar_kube_sync.sources import Source
from tests.support.kube_site import Site
from tests.support.objects import manifest
from tests.support.waiting import eventually_async

FLOW_CONTROL = "/apis/flowcontrol.apiserver.k8s.io/v1"
REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


@pytest.fixture
def site(shared_plane):
    return Site(shared_plane)


@asynccontextmanager
async def connected(kubeconfig):
    kube = KubeApi(kubeconfig, "test")
    try:
        yield kube
    finally:
        await kube.close()


def new_account(site, name):
    path = f"/api/v1/namespaces/{site.namespace}/serviceaccounts"
    site.plane.request("POST", path, {"metadata": {"name": name}})
    return site.plane.token_of(site.namespace, name)


async def who_am_i(kube):
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    answer = (await kube.send("POST", REVIEWS, review)).object()
    return answer["status"]["userInfo"]["username"].rpartition(":")[2]


async def test_the_pages_of_a_list_are_of_one_instant(site):
    site.create(*(manifest("ConfigMap", f"map-{n}") for n in range(5)))
    names, params = [], {"limit": "2", "fieldSelector": "metadata.name!=kube-root-ca.crt"}
    async with connected(site.plane.kubeconfig) as kube:
        async for page in kube.pages(collection_path("ConfigMap", site.namespace), params):
            names.append([each["metadata"]["name"] for each in page["items"]])
            site.remove("ConfigMap", "map-4")
    assert names == [["map-0", "map-1"], ["map-2", "map-3"], ["map-4"]]


@asynccontextmanager
async def reflecting(site, source):
    """Gives the list of writes to the mirror, each as its keys and its resourceVersion."""
    writes = []

    async def write(kind, ops, seen):
        writes.append(([op.fields["key"] for op in ops], seen))

    async with connected(site.plane.kubeconfig) as kube, asyncio.TaskGroup() as group:
        following = reflector.Reflector(kube, source, Differences(source, {}), write)
        task = group.create_task(following.run())
        await following.is_current.wait()
        writes.clear()
        yield writes
        task.cancel()


async def test_a_quiet_watch_goes_on_from_its_bookmark_without_a_new_list(site, monkeypatch):
    def listings():
        return REGISTRY.get_sample_value("lahar_kube_lists_total", {"kind": "CSIDriver"})

    def add_driver(name):
        driver = {"metadata": {"name": name}, "spec": {}}
        return site.plane.request("POST", collection_path("CSIDriver"), driver)

    monkeypatch.setattr(reflector, "_WATCH_SECONDS", (4, 4))  # A bookmark comes before the end.
    source = Source("CSIDriver", is_wanted=lambda obj: key_of(obj) == site.namespace)
    async with reflecting(site, source) as writes:
        before = listings()
        version = add_driver(f"{site.namespace}-left-out")["metadata"]["resourceVersion"]
        await eventually_async(lambda: len(writes) >= 2)
        assert all(keys == [] and int(seen) >= int(version) for keys, seen in writes)
        add_driver(site.namespace)
        await eventually_async(lambda: any(keys == [site.namespace] for keys, _ in writes))
        assert listings() == before


async def test_a_throttled_request_is_sent_again_when_the_server_says(site):
    def throttlings():
        labels = {"method": "POST", "code": "429"}
        return REGISTRY.get_sample_value("lahar_kube_requests_total", labels) or 0

    plane, jail = site.plane, {"name": site.namespace}
    kubeconfig = plane.write_kubeconfig(site.namespace, token=new_account(site, "jailed"))
    no_seats = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0}
    level = {"type": "Limited", "limited": no_seats | {"limitResponse": {"type": "Reject"}}}
    account = {"namespace": site.namespace, "name": "jailed"}
    everything = {field: ["*"] for field in ("verbs", "apiGroups", "resources")}
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": account}],
        "resourceRules": [everything | {"clusterScope": True}],
    }
    schema = {"matchingPrecedence": 2, "priorityLevelConfiguration": jail, "rules": [rule]}
    plane.request(
        "POST", f"{FLOW_CONTROL}/prioritylevelconfigurations", {"metadata": jail, "spec": level}
    )
    plane.request("POST", f"{FLOW_CONTROL}/flowschemas", {"metadata": jail, "spec": schema})

    before = throttlings()
    async with connected(kubeconfig) as kube, asyncio.timeout(30):
        # Even with no seats, the server takes one request at a time.
        while throttlings() == before:
            assert await asyncio.gather(*(who_am_i(kube) for _ in range(4))) == ["jailed"] * 4


async def test_a_token_file_is_read_again_once_its_token_is_refused(site, tmp_path):
    token_file = tmp_path / "token"
    token_file.write_text("expired\n")
    kubeconfig = site.plane.write_kubeconfig(site.namespace, tokenFile=str(token_file))
    async with connected(kubeconfig) as kube:
        with pytest.raises(LaharError, match="Unauthorized"):
            await kube.check()
        token_file.write_text(new_account(site, "rotated") + "\n")
        assert await who_am_i(kube) == "rotated"


async def test_an_exec_plugin_is_run_again_once_its_token_is_refused(site, tmp_path):
    version, answers = "client.authentication.k8s.io/v1", tmp_path / "answers"
    tokens = [
        {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}
        for token in ("revoked", new_account(site, "from-plugin"))
    ]
    answers.write_text("\n".join(map(json.dumps, tokens)))
    pop_a_line = (
        "import pathlib, sys; file = pathlib.Path(sys.argv[1]);"
        "first, _, rest = file.read_text().partition('\\n'); file.write_text(rest); print(first)"
    )
    plugin = {
        "apiVersion": version,
        "command": sys.executable,
        "args": ["-c", pop_a_line, str(answers)],
    }
    async with connected(site.plane.write_kubeconfig(site.namespace, exec=plugin)) as kube:
        assert [await who_am_i(kube), await who_am_i(kube)] == ["from-plugin"] * 2


async def test_in_a_pod_it_follows_the_service_accounts_token_and_authority(
    site, tmp_path, monkeypatch
):
    token, authority = tmp_path / "token", tmp_path / "ca.crt"
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(authority))
    monkeypatch.setattr(credentials, "_REREAD_AFTER", 0)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(site.plane.port))
    token.write_text(new_account(site, "first"))
    now = datetime.now(UTC)
    authority.write_bytes(make_authority(now, now + timedelta(days=1)).certificate.encode())
    async with connected(None) as kube:
        with pytest.raises(LaharError, match="no TLS"):
            await kube.check()
        authority.write_bytes(site.plane.ca_file.read_bytes())
        assert await who_am_i(kube) == "first"
        token.write_text(new_account(site, "second"))
        assert await who_am_i(kube) == "second"

        def connections():
            return sum(
                c.raddr[1:2] == (site.plane.port,) for c in psutil.Process().net_connections()
            )

        before = connections()
        for rotation in range(1, 11):
            authority.write_bytes(site.plane.ca_file.read_bytes() + b"\n" * rotation)
            await kube.check()
        await eventually_async(lambda: connections() < before + 5)


async def test_it_keeps_to_its_context_and_its_server_whatever_the_file_says_later(
    site, monkeypatch
):
    monkeypatch.setattr(credentials, "_REREAD_AFTER", 0)
    file = site.plane.write_kubeconfig(site.namespace, token=new_account(site, "trial"))
    config = yaml.safe_load(file.read_text())
    config["users"].append({"name": "admin", "user": {"token": site.plane.token}})
    config["contexts"].append({"name": "prod", "context": {"cluster": "test", "user": "admin"}})
    async with connected(file) as kube:
        assert await who_am_i(kube) == "trial"
        file.write_text(yaml.safe_dump(config | {"current-context": "prod"}))
        assert await who_am_i(kube) == "trial"
        config["clusters"][0]["cluster"]["server"] = f"https://localhost:{site.plane.port}"
        file.write_text(yaml.safe_dump(config))
        with pytest.raises(LaharError, match="its server has changed"):
            await kube.check()


async def test_a_plugin_beside_the_kubeconfig_is_found_and_told_of_the_cluster(site, tmp_path):
    version, folder = "client.authentication.k8s.io/v1", tmp_path / "odd: name"
    answer = {
        "apiVersion": version,
        "kind": "ExecCredential",
        "status": {"token": site.plane.token},
    }
    folder.mkdir()
    (folder / "login").write_text(
        f'#!/bin/sh\nprintf %s "$KUBERNETES_EXEC_INFO" > "$0.info"\necho \'{json.dumps(answer)}\''
    )
    (folder / "login").chmod(0o700)
    plugin = {"apiVersion": version, "command": "./login", "provideClusterInfo": True}
    written = site.plane.write_kubeconfig(site.namespace, exec=plugin)
    async with connected(Path(shutil.copy(written, folder))) as kube:
        assert await who_am_i(kube) == "admin"
    told = json.loads((folder / "login.info").read_text())["spec"]["cluster"]
    assert told["server"] == site.plane.url
    assert base64.b64decode(told["certificate-authority-data"]) == site.plane.ca_file.read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("current-context: test", "current-context: ''", "it has no current-context"),
        ("current-context: test", "current-context: tset", "unknown context 'tset'"),
        ("user: admin", "user: nobody", "unknown user 'nobody'"),
        ("    token:", "    as: root\n    token:", "impersonates"),
    ],
)
async def test_what_is_wrong_with_a_kubeconfig_is_named(shared_plane, tmp_path, old, new, cause):
    (tmp_path / "config").write_text(shared_plane.kubeconfig.read_text().replace(old, new))
    async with connected(tmp_path / "config") as kube:
        with pytest.raises(LaharError, match=cause):
            await kube.check()


async def test_an_exec_plugin_that_is_missing_is_named(site):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "no-such-login"}
    async with connected(site.plane.write_kubeconfig(site.namespace, exec=plugin)) as kube:
        with pytest.raises(LaharError, match="no-such-login"):
            await kube.check()


async def test_a_denial_by_a_ready_server_is_final(site):
    kubeconfig = site.plane.write_kubeconfig(site.namespace, token=new_account(site, "nobody"))
    async with connected(kubeconfig) as kube:
        with pytest.raises(ApiError, match='cannot list resource "nodes"'):
            await kube.get(collection_path("Node"))
