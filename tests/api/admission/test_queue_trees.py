import itertools
import random

import pytest

from lahar.api.admission import queue_forest
from lahar.api.errors import InvalidError
from lahar.api.queue_tree import faults_in, terms_of
from lahar.api.transitions import created
from tests.api.admission.verdicts import admitted, refusal
from tests.support.objects import job, manifest

GPU = "nvidia.com/gpu"


def team(name, parent="root", guarantee=None, **amounts):
    """A bare number is of GPUs."""
    spec = {
        field: amount if isinstance(amount, dict) else {GPU: str(amount)}
        for field, amount in (amounts | {"guarantee": guarantee}).items()
        if amount is not None
    }
    if "guarantee" in spec:
        spec["guarantee"] = {"resource": spec["guarantee"]}
    return manifest("Queue", name, spec=spec | {"parent": parent})


def at(name, path):
    weights = "/".join("1" for _ in path.split("/"))
    annotations = {"volcano.sh/hierarchy": path, "volcano.sh/hierarchy-weights": weights}
    return manifest("Queue", name, annotations=annotations)


def past_admission(*queues):
    return [created(each, "uid", now=0) for each in queues]


def warnings(*queues, stored=()):
    return admitted(*queues, stored=past_admission(*stored)).warnings


def refused(*queues, stored=()):
    return refusal(*queues, stored=past_admission(*stored))


@pytest.mark.parametrize(
    ("field", "bound", "path"),
    [
        ("guarantee", "guarantee", "guarantee.resource"),
        ("guarantee", "capability", "guarantee.resource"),
        ("deserved", "deserved", "deserved"),
    ],
)
def test_children_together_stay_within_their_parent(field, bound, path):
    stored = team("org", **{bound: 8}), team("a", "org", **{field: 5})

    assert warnings(team("b", "org", **{field: 3}), stored=stored) == []
    assert refused(team("b", "org", **{field: 4}), stored=stored) == (
        f"doc 1: spec.{path}[{GPU}]: the {field} of the children of queue 'org' adds up to "
        f"{GPU} 9, and its own {bound} is 8"
    )
    assert f"{GPU} 5, and its own {bound} is 4" in refused(team("org", **{bound: 4}), stored=stored)


def test_a_resource_left_out_is_not_zero():
    child = team("a", "org", guarantee=1, deserved=2, capability=3)
    cpus = {"cpu": "1"}
    assert warnings(child, team("org", guarantee=cpus, deserved=cpus, capability=cpus)) == []
    assert "its own deserved is 0" in refused(child, team("org", deserved=0))
    assert "which is above it, is 0" in refused(child, team("org", capability=0))


def test_a_queue_that_names_no_amount_hides_none_of_those_below_it():
    stored = team("org", deserved=4, capability=4), team("dept", "org")
    assert "of queue 'org' adds up to" in refused(team("a", "dept", deserved=5), stored=stored)
    assert refused(team("a", "dept", capability=5), stored=stored) == (
        f"doc 1: spec.capability[{GPU}]: the capability of queue 'a' is {GPU} 5, and that of "
        "queue 'org', which is above it, is 4"
    )


def test_a_subtree_must_fit_where_it_moves():
    stored = team("org", capability=4), team("dept"), team("a", "dept", capability=5)
    assert refused(team("dept", "org"), stored=stored).startswith("doc 1: spec.parent: the capab")

    chain = [team(f"q{n}", f"q{n - 1}" if n else "root") for n in range(4)]
    assert "'a' would be 6 deep" in refused(team("dept", "q3"), stored=[*stored, *chain])


def test_the_queues_of_one_apply_are_judged_together_in_any_order():
    stored = team("org", deserved=8), team("a", "org", deserved=6), team("b", "org", deserved=2)
    edit = team("org", deserved=6), team("a", "org", deserved=1), team("b", "org", deserved=5)
    for order in itertools.permutations(edit):
        assert warnings(*order, stored=stored) == []


def test_a_fault_is_told_once_by_the_queue_that_made_it():
    stored = team("org", deserved=8), team("a", "org", deserved=6), team("b", "org", deserved=2)
    edit = stored[0], team("b", "org", deserved=4), team("a", "org", deserved=5)
    (line,) = refused(*edit, stored=stored).splitlines()
    assert line.startswith("doc 2: spec.deserved")


def test_a_fault_that_got_in_may_be_lessened_or_left_but_not_worsened():
    stored = team("org", deserved=4), team("a", "org", deserved=6), team("b", "org", deserved=2)

    for lessened in (team("a", "org", deserved=5), team("org", deserved=5), team("c", "org")):
        (warning,) = warnings(lessened, stored=stored)
        assert "the deserved of the children of queue 'org' adds up to" in warning
    assert warnings(team("org", deserved=8), stored=stored) == []
    assert warnings(team("a", deserved=9), stored=stored) == []
    assert f"{GPU} 9, and" in refused(team("b", "org", deserved=3), stored=stored)


def test_an_old_fault_does_not_hide_a_new_one_in_another_resource():
    stored = team("org", deserved={GPU: "4", "cpu": "4"}), team("a", "org", deserved=6)
    edit = team("a", "org", deserved={GPU: "5", "cpu": "4500m"})
    assert refused(edit, stored=stored).endswith("cpu 4500m, and its own deserved is 4")


def test_faults_elsewhere_block_nothing():
    stored = (
        *(team("org", deserved=1, capability=1), team("a", "org", deserved=2, capability=2)),
        *(team("orphan", "gone"), team("x", "y"), team("y", "x")),
        *(at("up", "root/eng"), at("down", "root/eng/dev")),
        team("unreadable", "sound", deserved={"cpu": "many"}),
        team("sound", deserved=4),
    )
    assert warnings(team("new", "sound", deserved=4), stored=stored) == []


def test_an_orphan_or_a_queue_in_a_cycle_can_be_edited_and_mended():
    stored = team("orphan", "gone"), team("x", "y"), team("y", "x")
    assert "unknown queue 'gone'" in warnings(team("orphan", "gone", deserved=1), stored=stored)[0]
    assert "cycle: x -> y -> x" in warnings(team("x", "y", deserved=1), stored=stored)[0]
    assert warnings(team("x"), stored=stored) == warnings(team("gone"), stored=stored) == []


def test_a_queue_with_running_pods_cannot_get_its_first_child():
    busy = team("org") | {"status": {"allocated": {"cpu": "2", "pods": "1"}}}
    drained = team("org") | {"status": {"allocated": {"cpu": "0", "memory": "0"}}}

    assert "'org' has running pods (cpu 2, pods 1)" in refused(team("a", "org"), stored=[busy])
    assert warnings(team("a", "org"), stored=[drained]) == []
    assert warnings(team("b", "org"), stored=[busy, team("a", "org")]) == []


def test_no_hierarchy_path_lies_below_another():
    upper, lower = at("sci", "sci"), at("dev", "root/sci/dev")

    assert "queue 'dev' is at 'root/sci/dev'" in refused(upper, stored=[lower])
    assert "queue 'sci' is at 'root/sci'" in refused(lower, stored=[upper])
    assert warnings(at("science", "root/science"), lower, at("twin", "sci/dev")) == []
    assert warnings(lower, at("sci", "root/sci/main"), stored=[upper]) == []
    assert len(warnings(upper, stored=[upper, lower])) == 1


def test_a_job_is_refused_below_a_queue_that_the_same_apply_closes():
    closed = team("org") | {"status": {"state": "Closed"}}
    message = refused(job("j", queue="a"), closed, stored=[team("org"), team("a", "org")])
    assert "queue 'a' is below 'org', which is closed" in message


@pytest.mark.parametrize("shape", ["wide", "chain", "ring"])
def test_the_work_of_an_apply_grows_with_its_queues_and_no_faster(shape, monkeypatch):
    size, asked = 1000, itertools.count()
    parent_of = queue_forest.parent_of
    monkeypatch.setattr(queue_forest, "parent_of", lambda q: (next(asked), parent_of(q))[1])
    parents = {
        "wide": ["root", *["q0"] * (size - 1)],
        "chain": ["root", *(f"q{n}" for n in range(size - 1))],
        "ring": [f"q{(n + 1) % size}" for n in range(size)],
    }[shape]

    message = refused(*(team(f"q{n}", parent, deserved=1) for n, parent in enumerate(parents)))

    assert ("adds up to" if shape == "wide" else "at most 5 deep") in message
    assert size < next(asked) < 20 * size


@pytest.mark.parametrize("seed", range(10))
def test_no_run_of_accepted_edits_gives_the_engine_a_fault(seed):
    chance, names, stored, outcomes = random.Random(seed), "abcdef", {}, set()
    for _ in range(150):
        edit = {}
        for name in chance.sample(names, chance.randint(1, 2)):
            amounts = zip(
                ("guarantee", "deserved", "capability"),
                sorted(chance.choices(range(9), k=3)),
                strict=True,
            )
            named = {field: amount for field, amount in amounts if chance.random() < 0.5}
            edit[name] = team(name, chance.choice(["root", *names]), **named)
        try:
            assert warnings(*edit.values(), stored=stored.values()) == []
        except InvalidError:
            outcomes.add("refused")
            continue
        outcomes.add("accepted")
        stored |= edit
        assert faults_in({name: terms_of(each) for name, each in stored.items()}) == {}
    assert outcomes == {"accepted", "refused"}
