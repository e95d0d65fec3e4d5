"""Ascend 310P chips under MindCluster's device plugin, which cuts them by AI cores."""

from collections.abc import Mapping
from typing import NamedTuple

from lahar.api.devices.asks import Want, asking_containers, in_nanoseconds
from lahar.api.devices.cards import BadAskError, Card, Inventory, Share, Shares
from lahar.api.devices.registers import whole_number
from lahar.api.errors import shorten, unknown
from lahar.api.objects import Json, labels_of

MINDCLUSTER = "mindcluster"
NPU_CORE = "huawei.com/npu-core"  # The resource, and the annotation that names the pod's chips.
CHIP = Card(MINDCLUSTER, 0, cores=8, slots=8, cpus=7, model="Ascend310P", follows_node=True)
CHIP_IDS = tuple(map(str, range(64)))

_KIND, _OUR_KIND = "ring-controller.atlas", "ascend-310P"
_SERVER_TYPE, _OUR_SERVER = "servertype", "Ascend310P-8"
_TEMPLATES = {  # AI cores and AI CPUs.
    "vir01": (1, 1),
    "vir02": (2, 2),
    "vir02_1c": (2, 1),
    "vir04": (4, 4),
    "vir04_3c": (4, 3),
    "vir04_3c_ndvpp": (4, 3),
    "vir04_4c_dvpp": (4, 4),
}
_HIGH_THEN_LOW = {1: ("vir01",), 2: ("vir02", "vir02_1c"), 4: ("vir04", "vir04_3c")}
_BY_DVPP = {"yes": ("vir04_4c_dvpp",), "no": ("vir04_3c_ndvpp",)}


class MindClusterAsk(NamedTuple):
    wants: tuple[Want]
    templates: tuple[str, ...]  # Best first. The empty one is a whole chip.
    family: str = MINDCLUSTER

    def share(self, template: str, chip: str = "") -> Share:
        """A pod that made do with fewer CPUs still counts as one of its first choice."""
        if not template:
            return Share(MINDCLUSTER, chip, 0, 0, CHIP.cores, CHIP.cpus, is_exclusive=True)
        layout = self.templates[0] if template in self.templates else template
        return Share(MINDCLUSTER, chip, 0, 0, *_TEMPLATES[template], layout, template=template)

    def annotations(self, shares: Shares, node: str, now: float) -> dict[str, str]:
        chips = ",".join([f"{s.card}-{s.template}" if s.template else s.card for s in shares])
        return {NPU_CORE: chips, "predicate-time": in_nanoseconds(now)}

    def shares_in(self, annotations: Mapping[str, str]) -> Shares:
        listed, _, template = annotations[NPU_CORE].strip().partition("-")
        chips = dict.fromkeys([str(whole_number(each, "a chip")) for each in listed.split(",")])
        shares = tuple([self.share(template, chip) for chip in chips])
        if sum(share.cores for share in shares) < self.wants[0].cards * self.wants[0].cores:
            raise ValueError("it has fewer cores than were asked for")
        return shares


def mindcluster_ask(pod: Json) -> MindClusterAsk:
    labels, asking = labels_of(pod), list(asking_containers(pod["spec"], [NPU_CORE]))
    if labels.get(_KIND) != _OUR_KIND:
        raise BadAskError(f"it asks for {NPU_CORE} without the label {_KIND}: {_OUR_KIND}")
    if len(asking) != 1:
        raise BadAskError(f"{len(asking)} of its containers ask for {NPU_CORE}, and only one can")
    level = _choice(labels, "vnpu-level", "low", "high")
    dvpp = _choice(labels, "vnpu-dvpp", "null", *_BY_DVPP)
    chips, rest = divmod(cores := asking[0][1][NPU_CORE], CHIP.cores)
    if not rest:
        return MindClusterAsk((Want(chips, cores=CHIP.cores),), ("",))
    if cores not in _HIGH_THEN_LOW:
        raise BadAskError(
            f"it asks for {NPU_CORE} {cores}, which must be 1, 2, 4 or a multiple of 8"
        )
    templates = (cores == 4 and _BY_DVPP.get(dvpp)) or _HIGH_THEN_LOW[cores]
    return MindClusterAsk((Want(1, cores=cores),), templates if level == "high" else templates[-1:])


def possible_chips(node: Json) -> Inventory:
    """Only ConfigMaps tell which of these the node has. What each bears is known without them."""
    server = labels_of(node).get(_SERVER_TYPE, "")
    if server.removesuffix("-dual") != _OUR_SERVER:
        given = f"its label {_SERVER_TYPE} is {shorten(server)!r}"
        return Inventory(faults=(f"it has {NPU_CORE}, but {given}, not {_OUR_SERVER}",))
    return Inventory(CHIP_IDS, (CHIP,) * len(CHIP_IDS))


def _choice(labels: Mapping[str, str], key: str, *valid: str) -> str:
    if (value := labels.get(key, valid[0])) not in valid:
        raise BadAskError(f"the label {key}: {unknown('value', value, valid)}")
    return value
