"""volcano-controller.conf, and what a change of it does."""

import pytest

from lahar.api.errors import InvalidError
from lahar.discovery.config import LabelType, Source, read_config
from tests.discovery.world import World, by_labels, config_text, reports, source, ufm
from tests.support.objects import node

AS_FOR_VOLCANO = """
networkTopologyDiscovery:
  - source: ufm
    enabled: true
    interval: 20m
    credentials:
      secretRef: {name: fabric-login, namespace: network}
    config:
      endpoint: ufm.example.com:8443/
      insecureSkipVerify: true
  - source: roce
    enabled: false
    interval: 15m
    config: {endpoint: "https://roce.example.com", token: unused}
  - source: label
    enabled: true
    config:
      networkTopologyTypes:
        hallA:
          - nodeLabel: example.com/row
          - nodeLabel: example.com/rack
          - nodeLabel: kubernetes.io/hostname
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_for_volcano_is_read_as_volcano_reads_it(encoding):
    config = read_config(AS_FOR_VOLCANO.replace("\n", "\r\n").encode(encoding), "here")
    endpoint, keys = "https://ufm.example.com:8443", ("example.com/rack", "example.com/row")
    assert config.sources == (
        Source("ufm", 1200, endpoint=endpoint, verifies_tls=False, secret="network/fabric-login"),
        Source("label", label_types=(LabelType("hallA", keys),)),
    )
    assert config.warnings == ()


def test_ufm_is_asked_hourly_with_a_secret_from_beside_the_config():
    (read,) = read_config(config_text(ufm()).encode(), "here").sources
    assert (read.interval, read.secret, read.verifies_tls) == (3600, "here/ufm-credentials", True)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (ufm() | {"intervall": "1m"}, "field 'intervall'; the nearest valid one is 'interval'"),
        (ufm(insecureSkipVerfy=True), "the nearest valid one is 'insecureSkipVerify'"),
        (source("lable"), "[0].source: unknown source 'lable'; the nearest valid one is 'label'"),
        (ufm() | {"interval": "10"}, "interval: must be a duration"),
        (ufm() | {"interval": "1ms"}, "interval: must be at least 1s"),
        (ufm() | {"enabled": "maybe"}, "enabled: must be true or false"),
        (source("ufm", endpoint="ufm.example.com"), "secretRef.name: must be the name of a Secret"),
        (ufm("file:///etc/hosts"), "endpoint: must be an address"),
        (ufm("https://admin:hunter2@ufm.example.com"), "with no user and no query"),
        (ufm(firstTier=0), "firstTier: must be a whole number from 1"),
        (source("label"), "networkTopologyTypes: must be a mapping"),
        (by_labels(a=[]), "must list 2 to 32 labels"),
        (by_labels(a=["rack", "rack"]), "lists rack twice"),
        (by_labels(a=["a rack"]), "a[0].nodeLabel: must be the key of a label"),
        (by_labels(**{"x" * 21: ["rack"]}), "at most 20 characters"),
        (source("ibnetdiscover"), "configMaps: must be a list"),
        (source("nvlink", configMaps=[{"name": "other/map"}]), "the name of a ConfigMap in here"),
        (source("roce", interfaces="("), "interfaces: is not a regular expression"),
    ],
)
def test_a_bad_entry_is_refused_by_name(entry, said):
    with pytest.raises(InvalidError) as refusal:
        read_config(config_text(entry).encode(), "here")
    assert said in str(refusal.value) and "hunter2" not in str(refusal.value)


def test_what_has_no_effect_is_told():
    entries = {"source": "nvlink"}, source("roce", endpoint="x"), ufm(password="hunter2")
    said = World().configure(*entries).warnings["DiscoveryConfigHasNoEffect"]
    assert "[0].source: has no effect: it lacks `enabled: true`" in said
    assert "[1].config.endpoint" in said and "[2].config.password" in said
    assert "hunter2" not in said


def test_a_bad_reload_keeps_the_last_good_config_and_says_why():
    world = World(node("a", labels={"rack": "1"})).configure(by_labels(t=["rack"]))
    world.configure(text="networkTopologyDiscovry: []")
    world.configure(source("nvlink"), source("nvlink"))
    world.apply(node("b", labels={"rack": "1"})).settle()
    assert world.shape == "(a b)"
    first, second = world.events("InvalidDiscoveryConfig")
    assert "the last good config stays" in first and "'networkTopologyDiscovery'" in first
    assert "nvlink is enabled twice" in second
    assert world.configure(by_labels(t=["rack"])).warnings == {}


def test_a_misspelt_key_is_no_empty_config():
    world = World().apply(reports("config", {"volcano-controller.yaml": ""}))
    world.discovery.configure(world.cluster.objects["ConfigMap"]["volcano-system/config"])
    assert "is 'volcano-controller.conf'" in world.settle().warnings["InvalidDiscoveryConfig"]


def test_a_source_that_is_turned_off_leaves_its_hypernodes_as_they_are():
    world = World(node("a", labels={"rack": "1"})).configure(by_labels(t=["rack"]))
    world.configure(by_labels(t=["rack"]) | {"enabled": False})
    assert world.apply(node("a", labels={"rack": "2"}), node("b")).settle().shape == "(a)"
    assert len(world.writes) == 1 and world.summary.hypernodes == {}
