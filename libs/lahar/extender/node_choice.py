"""The hooks that choose among nodes: predicate and prioritize."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from lahar.api.errors import shorten
from lahar.api.resources import PODS
from lahar.extender.answers import Failure, Objection, Scores
from lahar.extender.client import Client
from lahar.extender.objects import Objects
from lahar.extender.session import Session
from lahar.extender.settings import Hook, Settings
from lahar.scheduling.arrays import Floats, Mask
from lahar.scheduling.extension_points import Rejection
from lahar.scheduling.records import Pod
from lahar.scheduling.state import ClusterState

_MOST_CAUSES = 8
_OTHER_CAUSES = "refused by the extender for other causes"


class NodeChoice:
    """It keeps each hook's last answer, since the engine asks again to explain a failure."""

    def __init__(
        self, settings: Settings, client: Client, objects: Objects, session: Session
    ) -> None:
        self._settings = settings
        self._client = client
        self._objects = objects
        self._session = session
        self._rejections: tuple[Hashable, list[Rejection]] | None = None
        self._scores: tuple[Hashable, Floats | Failure] | None = None

    def forget(self) -> None:
        self._rejections = self._scores = None

    def rejections(self, pod: Pod, nodes: Mask, state: ClusterState) -> list[Rejection]:
        question = _question(pod, nodes, state)
        if not self._rejections or self._rejections[0] != question:
            self._rejections = question, self._reject(pod, nodes, state)
        return self._rejections[1]

    def scores(self, pod: Pod, nodes: Mask, state: ClusterState) -> Floats | Failure:
        question = _question(pod, nodes, state)
        if not self._scores or self._scores[0] != question:
            self._scores = question, self._session.open(state) or self._score(pod, nodes, state)
        return self._scores[1]

    def _reject(self, pod: Pod, nodes: Mask, state: ClusterState) -> list[Rejection]:
        hooks, is_ignorable = self._settings.urls, self._settings.is_ignorable
        rejections = self._filter(pod, nodes, state) if Hook.PREDICATE in hooks else []
        for rejection in rejections:
            nodes = nodes & ~rejection.nodes
        # A scorer cannot refuse a pod, so scores that it must have are fetched here.
        if Hook.PRIORITIZE in hooks and not is_ignorable and nodes.any():
            scores = self.scores(pod, nodes, state)
            if isinstance(scores, Failure):
                rejections.append(Rejection(str(scores), nodes))
        return rejections

    def _filter(self, pod: Pod, nodes: Mask, state: ClusterState) -> list[Rejection]:
        rows, task = np.flatnonzero(nodes), self._objects.task(pod, state)
        infos = self._objects.nodes(rows, state, pod.gang)
        requests = ({"task": task, "node": node} for node in infos)
        answers = self._session.open(state) or self._client.ask_each(
            Hook.PREDICATE, Objection, requests
        )
        if isinstance(answers, Failure):
            return [] if self._settings.is_ignorable else [Rejection(str(answers), nodes)]
        by_cause: dict[str, Mask] = defaultdict(lambda: np.zeros(len(nodes), bool))
        for row, answer in zip(rows, answers, strict=True):
            if cause := self._cause_in(answer):
                is_listed = cause in by_cause or len(by_cause) < _MOST_CAUSES
                by_cause[cause if is_listed else _OTHER_CAUSES][row] = True
        return [Rejection(*each) for each in by_cause.items()]

    def _cause_in(self, answer: Objection | Failure) -> str:
        if isinstance(answer, Failure):
            return "" if self._settings.is_ignorable else str(answer)
        return answer.status and f"refused by the extender: {shorten(answer.status, 200)}"

    def _score(self, pod: Pod, nodes: Mask, state: ClusterState) -> Floats | Failure:
        infos = list(self._objects.nodes(np.flatnonzero(nodes), state, pod.gang))
        request = {"task": self._objects.task(pod, state), "nodes": infos}
        answer = self._client.ask(Hook.PRIORITIZE, Scores, request)
        if isinstance(answer, Failure):
            return answer
        scores = np.zeros(len(nodes))
        scores[nodes] = [answer.node_score.get(info["Name"], 0) for info in infos]
        return scores


def _question(pod: Pod, nodes: Mask, state: ClusterState) -> Hashable:
    used = (state.nodes.used(name).tobytes() for name in {PODS, *pod.shape.request})
    return pod.uid, nodes.tobytes(), *used
