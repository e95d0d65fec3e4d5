"""Seeded clusters, on which each suggestion is carried out for real."""

import copy
import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest

from lahar.api.errors import InvalidError
from lahar.api.resources import amount_of, format_amount
from tests.explaining.asking import explain, timed
from tests.support.objects import job, node, queue, required, task, term
from tests.support.scenario import Scenario, default_but, plugin

SEEDS = range(40)
CONFIGS = (
    default_but(),
    default_but(plugin("capacity", enableHierarchy=True), without=["proportion"]),
)
PARTS = ("more_quota", "more_nodes", "fewer_pods", "smaller_pods")


class Story:
    """Work arrives one job at a time, and then the job `train`."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.config = chance.choice(CONFIGS)
        sizes = [(chance.choice([4, 8]), chance.choice([None, 2, 4])) for _ in range(2)]
        self.nodes = {}
        for number in range(chance.randint(2, 5)):
            cpu, gpus = chance.choice(sizes)
            self.nodes[f"n{number}"] = {"cpu": cpu, "memory": "16Gi", "gpus": gpus}
        cap = chance.choice([6, 10, 99, 99])
        self.queues = [
            queue("org", capability={"cpu": str(cap + chance.randint(0, 3))}),
            queue("a", parent="org", capability={"cpu": str(cap)}),
            queue("b", parent="org"),
            queue("c", guarantee={"resource": {"cpu": str(chance.choice([0, 0, 5]))}}),
        ]
        self.others = [
            self.job(f"j{n}", chance.choice("abc"), 2) for n in range(chance.randint(1, 4))
        ]
        if seed % 5 == 0:
            self.fill_up()
        self.train = self.job("train", "a", 6)
        self.pause = chance.choice([0, 400])

    def fill_up(self):
        """Leave it neither room nor quota, so that no single change will do."""
        total = sum(size["cpu"] for size in self.nodes.values())
        self.queues = [queue("a", capability={"cpu": str(total)}), queue("b")]
        self.others = [job("filler", task(replicas=total // 4, cpu=4), queue="a")]

    def job(self, name, queue_name, most):
        chance, tasks = self.chance, []
        for role in ("w", "p")[: chance.choice([1, 1, 2])]:
            spec = {
                "cpu": chance.choice(["500m", 1, 2, 3]),
                "memory": chance.choice(["1Gi", "6Gi"]),
            }
            if chance.random() < 0.3:
                spec["gpus"] = chance.randint(1, 2)
            if chance.random() < 0.15:
                apart = required("podAntiAffinity", term(app=name + role))
                spec |= {"labels": {"app": name + role}, "affinity": apart}
            tasks.append(task(role, chance.randint(1, most), **spec))
        return job(name, *tasks, queue=queue_name)

    def play(self):
        nodes = (node(name, **size) for name, size in self.nodes.items())
        cluster = Scenario(*nodes, *self.queues, config=self.config)
        for work in (*self.others, self.train):
            cluster.apply(work)
        cluster.advance(self.pause)
        return cluster

    def starts_with(self, suggestion):
        cluster = self.play()
        queues, train = {}, cluster.get("Job", "train")
        for quota in suggestion.more_quota:
            spec = queues.setdefault(quota.queue, cluster.get("Queue", quota.queue))["spec"]
            if quota.field == "weight":
                spec["weight"] = int(quota.needed)
            else:
                amounts = spec["capability"] if quota.field == "capability" else spec["guarantee"]
                amounts.get("resource", amounts)[quota.resource] = quota.needed
        nodes = [
            node(f"new-{more.like}-{n}", **self.nodes[more.like])
            for more in suggestion.more_nodes
            for n in range(more.count)
        ]
        if suggestion.smaller_pods:
            cluster.delete("Job", "train")
            train = with_smaller_pods(self.train, suggestion.smaller_pods)
        cluster.apply(*queues.values(), *nodes, with_fewer_pods(train, suggestion.fewer_pods))
        return "train" in cluster.placed()


def with_fewer_pods(train, cuts):
    for cut in cuts:
        (cut_task,) = (each for each in train["spec"]["tasks"] if each["name"] == cut.task)
        cut_task["replicas"] = cut_task["minAvailable"] = cut.needed
        train["spec"]["minAvailable"] = sum(each["replicas"] for each in train["spec"]["tasks"])
    return train


def with_smaller_pods(train, caps):
    train = copy.deepcopy(train)
    for each in train["spec"]["tasks"]:
        requests = each["template"]["spec"]["containers"][0]["resources"]["requests"]
        for cap in (cap for cap in caps if cap.resource in requests):
            sizes = requests[cap.resource], cap.needed
            requests[cap.resource] = min(sizes, key=lambda size: amount_of(cap.resource, size))
    return train


def a_step_short(suggestion):
    """The suggestion with each of its parts in turn one unit less."""
    for field in PARTS:
        parts = getattr(suggestion, field)
        for index, part in enumerate(parts):
            less = (*parts[:index], one_less(part, field), *parts[index + 1 :])
            yield replace(suggestion, **{field: less})


def one_less(part, field):
    if field == "more_nodes":
        return replace(part, count=part.count - 1)
    if field == "fewer_pods":
        return replace(part, needed=part.needed + 1)
    current, needed = (amount_of(part.resource, each) for each in (part.current, part.needed))
    unit = 2**20 if (field, part.resource) == ("smaller_pods", "memory") else 1
    back = needed + (unit if needed < current else -unit)
    return replace(part, needed=format_amount(part.resource, back))


def test_each_suggestion_starts_the_job_and_one_unit_less_does_not():
    started = Counter()
    for seed in SEEDS:
        story = Story(seed)
        for suggestion in explain(story.play(), "train").suggestions:
            if suggestion.rivals:
                continue
            assert story.starts_with(suggestion), (seed, suggestion)
            for less in a_step_short(suggestion):
                # Admission refuses a parent's capability that is a step below its child's.
                with suppress(InvalidError):
                    assert not story.starts_with(less), (seed, less)
            kinds = [field for field in PARTS if getattr(suggestion, field)]
            started[kinds[0] if len(kinds) == 1 else "combined"] += 1
    assert started.keys() == {*PARTS, "combined"}, started


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_asking_leaves_no_trace(seed):
    story = Story(seed)
    asked, left_alone = story.play(), story.play()
    later = [node(f"late{n}", 4) for n in range(8)] + [story.job(f"k{n}", "b", 4) for n in range(4)]
    story.chance.shuffle(later)
    for arrival in later:
        scheduler, sizes = asked.world.scheduler, []
        due = scheduler.next_due()
        for _ in range(2):
            for name in asked.names("Job"):
                explain(asked, name)
            sizes.append(scheduler.state.nodes.size)
        assert scheduler.next_due() == due and sizes[0] == sizes[1]
        for cluster in (asked, left_alone):
            cluster.apply(arrival)
            cluster.advance(100)
    assert story_of(asked) == story_of(left_alone)


def story_of(cluster):
    return [(change.kind, change.key, change.deleted, change.object) for change in cluster.history]


def test_a_job_starts_no_later_than_it_was_told():
    promises = 0
    for seed in SEEDS:
        chance = random.Random(seed)
        capped = queue("a", capability={"cpu": str(chance.choice([8, 12, 99]))})
        nodes = (node(f"n{n}", 4) for n in range(chance.randint(2, 4)))
        cluster = Scenario(*nodes, capped, queue("b"), config=chance.choice(CONFIGS))
        for number in range(chance.randint(3, 7)):
            minutes, size = chance.randint(5, 25), chance.randint(1, 2)
            fields = {"queue": chance.choice("ab"), "cpu": chance.choice([1, 2, 4, 4])}
            cluster.apply(timed(f"j{number}", size, f"{minutes}m", **fields))
            cluster.advance(chance.choice([0, 200]))
        waiting = [name for name in cluster.names("Job") if cluster.phase(name) == "Pending"]
        told = {name: explain(cluster, name).starts_by for name in waiting}
        for when, name in sorted((when, name) for name, when in told.items() if when):
            cluster.advance(when - cluster.world.now)
            assert cluster.phase(name) != "Pending", (seed, name, when)
            promises += 1
    assert promises >= 10
