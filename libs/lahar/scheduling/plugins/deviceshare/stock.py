"""Keeps each node's cards up to date, and tells of those that are out of use."""

from collections.abc import Callable, Iterator

from lahar.api.changes import Change
from lahar.api.devices.cards import UNKNOWN_CARD, Card, Inventory
from lahar.api.devices.families import inventories_of, joined
from lahar.api.devices.mindcluster import MINDCLUSTER
from lahar.api.devices.registers import MIG
from lahar.api.devices.settings import DeviceSettings, read_settings
from lahar.api.errors import InvalidError
from lahar.api.kinds import CONFIG_MAP, NODE, POD
from lahar.api.objects import Json
from lahar.scheduling.plugins.deviceshare.chips import ChipLists, lists_chips
from lahar.scheduling.state import ClusterState

CARDS_OUT_OF_USE = "CardsOutOfUse"
BAD_DEVICE_CONFIG = "BadDeviceConfig"


class Stock:
    def __init__(self, is_dealt: Callable[[str], bool], settings_key: str) -> None:
        self.settings = DeviceSettings()
        self._is_dealt = is_dealt
        self._settings_key = settings_key
        self._chips = ChipLists()
        self._nodes: dict[str, Json] = {}  # Only those that have cards.
        self._unchecked: set[str] = set()
        self._told: dict[str, str] = {}  # By node.

    def on_node(self, change: Change, state: ClusterState) -> None:
        name = change.key
        if not change.deleted and any(self._inventories(name, change.object)):
            self._nodes[name] = change.object
            self._restock(name, state)
        elif self._nodes.pop(name, None):
            self._told.pop(name, None)
            state.stock_cards(name, Inventory())

    def on_config_map(self, change: Change, state: ClusterState) -> None:
        if change.key == self._settings_key:
            self._on_settings(change, state)
        elif lists_chips(change.key) and self._is_dealt(MINDCLUSTER):
            nodes, fault = self._chips.take(change.key, None if change.deleted else change.object)
            if fault:
                _complain(change, fault, state)
            for name in sorted(nodes & self._nodes.keys()):
                self._restock(name, state)

    def tell_of_faults(self, state: ClusterState) -> None:
        """Only before a cycle, since a node may be seen before the ConfigMap that it needs."""
        while self._unchecked:
            if node := self._nodes.get(name := self._unchecked.pop()):
                message = "; ".join(self._faults(name, node))
                if message and message != self._told.get(name):
                    state.notify(NODE, name, node["metadata"]["uid"], CARDS_OUT_OF_USE, message)
                self._told[name] = message
        if rows := state.nodes.cards.take_doubts():
            for pod in state.pods.values():
                if pod.row in rows and any(share.card == UNKNOWN_CARD for share in pod.shares):
                    message = (
                        "its annotations do not tell which cards it has, so until it ends no more "
                        f"such cards are given out on the node {state.nodes.names[pod.row]}"
                    )
                    state.notify(POD, pod.key, pod.uid, CARDS_OUT_OF_USE, message)

    def _on_settings(self, change: Change, state: ClusterState) -> None:
        try:
            settings = DeviceSettings() if change.deleted else read_settings(change.object)
        except InvalidError as error:
            _complain(change, f"the last good settings stay in force: {error}", state)
            return
        if settings.unheeded:
            _complain(change, "; ".join(settings.unheeded), state)
        if settings != self.settings:
            self.settings = settings
            self._unchecked.update(self._nodes)
            state.reconsider_cards()

    def _restock(self, name: str, state: ClusterState) -> None:
        state.stock_cards(name, joined(self._inventories(name, self._nodes[name])))
        self._unchecked.add(name)

    def _inventories(self, name: str, node: Json) -> Iterator[Inventory]:
        for family, listed in inventories_of(node):
            if self._is_dealt(family):
                has_chips = family == MINDCLUSTER and listed.cards
                inventory = self._chips.inventory(name, node) if has_chips else listed
                # A broken card stands in for none, or the node would pass for one without a plugin.
                broken = Card(family, 0, 0, 0, is_healthy=False)
                yield (
                    inventory if inventory.cards else Inventory(("",), (broken,), inventory.faults)
                )

    def _faults(self, name: str, node: Json) -> Iterator[str]:
        _, cards, faults = joined(self._inventories(name, node))
        yield from faults
        for model in sorted({card.model for card in cards if card.mode == MIG}):
            if not self.settings.geometries_of(model):
                yield f"the ConfigMap {self._settings_key} has no MIG geometry for {model}"


def _complain(change: Change, message: str, state: ClusterState) -> None:
    uid = change.object["metadata"]["uid"]
    state.notify(CONFIG_MAP, change.key, uid, BAD_DEVICE_CONFIG, message)
