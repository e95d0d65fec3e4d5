"""The plugins that come with Lahar, under Volcano's names."""

from collections.abc import Callable

from lahar.scheduling.arguments import Arguments
from lahar.scheduling.plugins.binpack import Binpack
from lahar.scheduling.plugins.conformance import Conformance
from lahar.scheduling.plugins.drf import DominantShare
from lahar.scheduling.plugins.gang import WholeGangs
from lahar.scheduling.plugins.nodeorder import NodeOrder
from lahar.scheduling.plugins.overcommit import Overcommit
from lahar.scheduling.plugins.predicates import Predicates
from lahar.scheduling.plugins.priority import Priority
from lahar.scheduling.plugins.proportion import Proportion

BUILT_IN: dict[str, Callable[[Arguments], object]] = {
    "binpack": Binpack,
    "conformance": Conformance,
    "drf": DominantShare,
    "gang": WholeGangs,
    "nodeorder": NodeOrder,
    "overcommit": Overcommit,
    "predicates": Predicates,
    "priority": Priority,
    "proportion": Proportion,
}
