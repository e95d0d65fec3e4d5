"""On Karmada's API server too, one malformed object never stops the rest."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lahar.api.admission.unvetted import vetted, vetted_for_karmada
from lahar.api.changes import Change
from lahar.api.objects import key_of
from tests.fuzz.mirrored import copied
from tests.fuzz.oddities import ABSENT, altered, is_custom, made_odd, open_places
from tests.support.hyperjobs import data_claim, data_source, hyperjob, replicated
from tests.support.karmada import Karmada, deployment
from tests.support.objects import job, queue


class Vetting:
    """The controllers, as they see objects through their informer."""

    def __init__(self, controllers):
        self._controllers = controllers
        self.step, self.next_due = controllers.step, controllers.next_due

    def observe(self, change):
        obj = change.object if change.deleted else vetted_for_karmada(copied(change.object))
        self._controllers.observe(Change(change.kind, change.key, obj, change.deleted))


class LaxKarmada(Karmada):
    def restart(self):
        super().restart()
        self._controllers = Vetting(self._controllers)

    def put(self, obj):
        for change in self.store.restore([obj]):
            self._controllers.observe(change)
        self.advance(5)

    def seen_by_admission(self):
        queues = {key: vetted(copied(each)) for key, each in self.store.objects["Queue"].items()}
        return {**self.store.objects, "Queue": queues}

    def objects(self):
        return [obj for objects in self.store.objects.values() for obj in objects.values()]

    def releases_healthy_work(self):
        self.apply(queue("healthy"), job("healthy", queue="healthy"))
        return "healthy" in self.released()


def busy():
    karmada = LaxKarmada(queue("default"), queue("team", capability={"cpu": "9"}), east=64, west=64)
    karmada.apply(
        hyperjob("wide", replicated(replicas=2)),
        hyperjob("done", replicated(spec={"ttlSecondsAfterFinished": 1000})),
        job("plain", queue="team"),
        deployment("web"),
        data_source("source", "sales", ["east"]),
        data_claim("claim", "sales", "plain", "Job"),
    )
    karmada.report("wide-t-0", "Running", running=1)
    karmada.report("done-t-0", "Completed", succeeded=1)
    return karmada


@cache
def _objects_and_places():
    objects = busy().objects()
    # Nothing but its CRD's types stands between a Job's spec and the controller.
    places = open_places([each for each in objects if is_custom(each["kind"])])
    return objects, [(obj, at) for obj, at in places if (obj["kind"], at[0]) != ("Job", "spec")]


@settings(max_examples=settings().max_examples // 20)
@given(st.randoms(use_true_random=True))
def test_healthy_work_is_released_beside_any_odd_objects(chance):
    karmada = busy()
    for _ in range(25):
        valid, odd = made_odd(chance, *_objects_and_places())
        karmada.put(odd)
        if chance.random() < 0.7:
            karmada.put(valid)
    assert karmada.releases_healthy_work()


@pytest.mark.parametrize(
    "place", [("replicatedJobsStatus", 0, "name"), ("conditions", -1, "lastTransitionTime")]
)
def test_a_finished_hyperjob_with_a_scanty_status_stops_nothing(place):
    karmada = busy()
    done = karmada.get("HyperJob", "done")

    karmada.put(altered(done, ("status", *place), ABSENT))

    assert karmada.releases_healthy_work()
    assert key_of(done) in karmada.store.objects["HyperJob"]
