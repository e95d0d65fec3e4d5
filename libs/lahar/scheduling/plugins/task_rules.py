"""The annotations in which a PodGroup says which of its tasks belong together, and which apart."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from lahar.api.errors import shorten
from lahar.scheduling.arrays import Mask

AFFINITY = "volcano.sh/task-topology-affinity"
ANTI_AFFINITY = "volcano.sh/task-topology-anti-affinity"
TASK_ORDER = "volcano.sh/task-topology-task-order"
ANNOTATIONS = (AFFINITY, ANTI_AFFINITY, TASK_ORDER)
_MOST_TASKS = 128


class TaskRules:
    """The matrices have a row and a column for each of `tasks`, which is in order of placing."""

    def __init__(self, annotations: Mapping[str, str]) -> None:
        """Raises ValueError."""
        groups = {key: _parse_groups(key, annotations.get(key, "")) for key in ANNOTATIONS}
        if len(groups[TASK_ORDER]) > 1:
            raise ValueError(f"the annotation {TASK_ORDER} must be one list, with no ';'")
        self.named_in = {task: key for key in groups for each in groups[key] for task in each}
        if len(self.named_in) > _MOST_TASKS:
            raise ValueError(f"its task-topology annotations name more than {_MOST_TASKS} tasks")

        # Volcano's order: the stated one, and then the tasks whose rules are hardest to keep.
        together, apart = groups[AFFINITY], groups[ANTI_AFFINITY]
        ranked = (
            *groups[TASK_ORDER],
            *(each for each in apart if len(each) == 1),
            *(each for each in together if len(each) > 1),
            *together,
            *apart,
        )
        in_order = dict.fromkeys(task for each in ranked for task in each)
        self.tasks = {task: index for index, task in enumerate(in_order)}
        self.attracts, self.repels = self._matrix(together), self._matrix(apart)

    def has_rule(self, task: int) -> bool:
        return bool(self.attracts[task].any() or self.repels[task].any())

    def _matrix(self, groups: list[list[str]]) -> Mask:
        """A group of one is about that task's own pods, and a larger one about each other's."""
        matrix = np.zeros((len(self.tasks),) * 2, bool)
        for group in groups:
            members = [self.tasks[task] for task in group]
            matrix[np.ix_(members, members)] |= ~np.eye(len(group), dtype=bool) | (len(group) == 1)
        return matrix


def _parse_groups(key: str, text: str) -> list[list[str]]:
    """The lists in `a,b;c`."""
    groups = [list(filter(None, map(str.strip, part.split(",")))) for part in text.split(";")]
    for group in groups:
        for task, times in Counter(group).items():
            if times > 1:
                raise ValueError(f"the annotation {key} has {shorten(task)!r} twice in one list")
    return list(filter(None, groups))
