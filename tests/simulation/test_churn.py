"""Work that has come and gone leaves nothing behind in the schedulers and the controllers."""

import gc
from collections import Counter, deque
from types import FunctionType, ModuleType

import numpy as np

from benchmarks import churn, soak, workload
from lahar.api.admission import admit
from lahar.api.changes import Create
from lahar.api.manifests import Manifest
from lahar.scheduling.config import DEFAULT_CONFIG, load_config
from lahar.simulation.world import World

EVICTING = DEFAULT_CONFIG.replace(b"allocate, backfill", b"allocate, preempt, reclaim, backfill")
WAVES = 12


def sizes_in(root):
    """How many items the containers under `root` have, by the attribute that leads to them."""
    seen, ahead, sizes = {id(root)}, deque([(root, "")]), Counter()
    while ahead:
        obj, place = ahead.popleft()
        if isinstance(obj, dict | set | list | deque | np.ndarray):
            sizes[place] += len(obj)
        slots = (name for kind in type(obj).__mro__ for name in getattr(kind, "__slots__", ()))
        names = (*getattr(obj, "__dict__", ()), *slots)
        named = [(getattr(obj, name, None), f"{type(obj).__name__}.{name}") for name in names]
        for part, its_place in (*named, *((each, place) for each in gc.get_referents(obj))):
            if id(part) not in seen and not isinstance(part, type | ModuleType | FunctionType):
                seen.add(id(part))
                ahead.append((part, its_place))
    return sizes


def run_wave(world, wave):
    stored = world.cluster.objects
    manifests = [Manifest(obj, wave.name) for obj in (*wave.manifests, *wave.agent_pods)]
    world.write(Create(each.object) for each in admit(manifests, stored))
    world.run_until(world.now + 60)
    assert soak.phases_of(stored["Job"].values()) == wave.endings
    for kind in ("Job", "Pod", "Queue", "Namespace", "Node"):
        own = [obj for key, obj in stored[kind].items() if key.startswith(wave.name)]
        world.write(map(workload.deletion, own))
        world.run_until(world.now + 60)


def test_nothing_grows_with_the_number_of_waves():
    world = World(load_config(EVICTING))
    world.write(map(Create, workload.nodes(8)))

    def sizes_after(numbers):
        for number in numbers:
            run_wave(world, churn.wave(number, size=1))
        gc.collect()
        return sizes_in(world)

    earlier, later = sizes_after(range(4)), sizes_after(range(4, 4 + WAVES))
    assert {place: more for place, more in (later - earlier).items() if more >= WAVES} == {}


def test_the_soak_tells_growth_from_filling_up():
    samples = [
        {"fills": min(n, 12), "leaks": 100 + n, "Redis: marks": 1000 * n, "Log files, MB": n / 100}
        for n in range(30)
    ]
    assert [each.what for each in soak.judge(samples) if not each.is_level] == [
        "leaks",
        "Log files, MB",
    ]


def test_the_soak_sees_one_entry_left_by_each_wave_in_a_large_hash():
    samples = [{"Redis: entries of pods": 50_000 + 65 * n} for n in range(30)]
    assert [each.is_level for each in soak.judge(samples)] == [False]
