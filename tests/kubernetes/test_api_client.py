"""Lahar's client of the API server: pages, bookmarks, throttling and credentials."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import pytest
from prometheus_client import REGISTRY

from lahar.api.errors import LaharError
from lahar.kube.api import ApiError, KubeApi
from lahar.kube.paths import collection_path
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
    async with reflecting(site, Source("CSIDriver", name_suffix=site.namespace)) as writes:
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
    credentials = [
        {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}
        for token in ("revoked", new_account(site, "from-plugin"))
    ]
    answers.write_text("\n".join(map(json.dumps, credentials)))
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
