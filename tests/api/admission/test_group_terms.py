import pytest

from tests.api.admission.verdicts import admitted, refusal, warned_paths
from tests.support.objects import job, pod, pod_group, task

DURATIONS = (
    "lahar/running-estimate",
    "volcano.sh/sla-waiting-time",
    "sla-waiting-time",
    "volcano.sh/cooldown-time",
)


def with_metadata(obj, **metadata):
    return obj | {"metadata": obj["metadata"] | metadata}


def on_template(**metadata):
    worker = task()
    return job("j", worker | {"template": with_metadata(worker["template"], **metadata)})


def carriers(**metadata):
    own = (with_metadata(obj, **metadata) for obj in (job("j"), pod_group("g", 1), pod("p")))
    return [*own, on_template(**metadata)]


@pytest.mark.parametrize("key", DURATIONS)
def test_a_malformed_duration_is_refused_wherever_it_stands(key):
    for obj in carriers(annotations={key: "1d"}):
        assert f"metadata.annotations[{key}]: '1d' is not a duration" in refusal(obj)
    assert admitted(with_metadata(job("j"), annotations={key: "1h30m"})).warnings == []


def test_a_cooldown_is_checked_as_a_label_too():
    assert "metadata.labels[" in refusal(pod("p", labels={"volcano.sh/cooldown-time": "600"}))


@pytest.mark.parametrize("field", ["annotations", "labels"])
def test_preemptable_draws_a_warning_unless_it_is_a_boolean(field):
    for obj in carriers(**{field: {"volcano.sh/preemptable": "yes"}}):
        (warning,) = admitted(obj).warnings
        assert warning.endswith("'yes' is neither 'true' nor 'false', and counts as 'false'")
    for obj in carriers(**{field: {"volcano.sh/preemptable": "False"}}):
        assert admitted(obj).warnings == []


def test_a_gangs_time_on_one_task_draws_a_warning():
    assert warned_paths(on_template(annotations={"sla-waiting-time": "1h"})) == [
        "spec.tasks[0].template.metadata.annotations[sla-waiting-time]"
    ]
