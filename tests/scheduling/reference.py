"""The default config, written plainly: for every pod, a Python loop over every node.

It shares no scheduling code with the engine, and keeps nothing but each node's pods and their sum.
"""

import math
from collections import Counter

from lahar.api.resources import node_allocatable, pod_request

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
MIB = 2**20


class Node:
    def __init__(self, obj):
        self.name = obj["metadata"]["name"]
        self.labels = obj["metadata"].get("labels", {})
        self.taints = obj["spec"].get("taints", [])
        self.cordoned = obj["spec"].get("unschedulable", False)
        self.allocatable = node_allocatable(obj)
        images = obj["status"].get("images", [])
        self.images = {name: image["sizeBytes"] for image in images for name in image["names"]}
        self.used = Counter()
        self.pods = []


class Pod:
    def __init__(self, obj):
        self.name = obj["metadata"]["name"]
        self.namespace = obj["metadata"]["namespace"]
        self.labels = obj["metadata"].get("labels", {})
        self.terminating = "deletionTimestamp" in obj["metadata"]
        self.spec = spec = obj["spec"]
        self.request = pod_request(spec)
        self.ports = [port for each in spec["containers"] for port in each.get("ports", [])]
        self.spreads = spec.get("topologySpreadConstraints", [])
        self.affinity = spec.get("affinity", {})

    def terms(self, field, strength):
        return self.affinity.get(field, {}).get(strength, [])


class Reference:
    def __init__(self, nodes, bound_pods=()):
        self.nodes = {node.name: node for node in map(Node, nodes)}
        self.with_affinity = []
        for obj in bound_pods:
            if obj["spec"]["nodeName"] in self.nodes:
                self.add(Pod(obj), self.nodes[obj["spec"]["nodeName"]])

    def add(self, pod, node):
        node.pods.append(pod)
        node.used.update(pod.request)
        if pod.affinity:
            self.with_affinity.append((pod, node))

    def remove(self, pod, node):
        node.pods.remove(pod)
        node.used.subtract(pod.request)
        if pod.affinity:
            self.with_affinity.remove((pod, node))

    def place_gang(self, pods):
        """Each on its best node, the first of equals. Returns the nodes; or None, having undone."""
        placed = []
        for pod in pods:
            scores = self.scores(pod, pods[len(placed) :])
            if not scores:
                for each in placed:
                    self.remove(*each)
                return None
            best = self.nodes[max(scores, key=lambda name: round(scores[name], 6))]
            self.add(pod, best)
            placed.append((pod, best))
        return [node for _, node in placed]

    def scores(self, pod, to_come):
        """By the name of each node that can take the pod, which is the first of those to come."""
        feasible = [
            node
            for node in self.nodes.values()
            if allows(node, pod) and slots(node, pod) and self.suits_neighbours(node, pod, to_come)
        ]
        attraction = {node.name: self.attraction(node, pod) for node in feasible}
        low, high = min(attraction.values(), default=0), max(attraction.values(), default=0)
        evenness = self.evenness(feasible, pod)
        most_taints = max((soft_taints(node, pod) for node in self.nodes.values()), default=0)
        return {
            node.name: least_requested(node, pod)
            + balance(node, pod)
            + binpack(node, pod)
            + 2 * preferred_weights(node, pod)
            + 3 * (100 - 100 * soft_taints(node, pod) / (most_taints or 1))
            + self.image_locality(node, pod)
            + 2 * 100 * (attraction[node.name] - low) / ((high - low) or 1)
            + 2 * evenness.get(node.name, 0)
            for node in feasible
        }

    def suits_neighbours(self, node, pod, to_come):
        return (
            not any(clash(a, b) for a in pod.ports for other in node.pods for b in other.ports)
            and all(self.joins(node, pod, t, to_come) for t in pod.terms("podAffinity", REQUIRED))
            and not any(
                self.matches_near(node, pod, t) for t in pod.terms("podAntiAffinity", REQUIRED)
            )
            and not any(
                together(node, its_node, term) and selects(term, other, pod)
                for other, its_node in self.with_affinity
                for term in other.terms("podAntiAffinity", REQUIRED)
            )
            and self.leaves_room_for_followers(node, pod, to_come)
            and all(self.keeps_spread(node, pod, each) for each in pod.spreads if is_hard(each))
        )

    def matches_near(self, node, pod, term):
        domain = (other for other in self.nodes.values() if together(node, other, term))
        return sum(selects(term, pod, other) for each in domain for other in each.pods)

    def joins(self, node, pod, term, to_come):
        is_first = not any(self.matches_near(each, pod, term) for each in self.nodes.values())
        if not (is_first and selects(term, pod, pod)):
            return self.matches_near(node, pod, term) > 0
        domain = [each for each in self.nodes.values() if together(node, each, term)]
        copies = sum(other.spec == pod.spec for other in to_come)
        takes_its_like = sum(slots(each, pod) for each in domain if allows(each, pod)) >= copies
        return takes_its_like and self.has_room_for_followers(node, pod, term, to_come)

    def leaves_room_for_followers(self, node, pod, to_come):
        return sum(other.spec == pod.spec for other in to_come) > 1 or all(
            self.has_room_for_followers(node, pod, term, to_come)
            for other in to_come
            for term in other.terms("podAffinity", REQUIRED)
            if term not in pod.terms("podAffinity", REQUIRED)
            and selects(term, other, pod)
            and not any(self.matches_near(each, other, term) for each in self.nodes.values())
        )

    def has_room_for_followers(self, node, pod, term, to_come):
        domain = [each for each in self.nodes.values() if together(node, each, term)]
        following = [p for p in to_come if p is pod or term in p.terms("podAffinity", REQUIRED)]
        return all(
            sum(max(each.allocatable.get(resource, 0) - each.used[resource], 0) for each in domain)
            >= sum(other.request.get(resource, 0) for other in following)
            for resource in {resource for other in following for resource in other.request}
        )

    def spread_counts(self, pod, spread):
        keys = [each["topologyKey"] for each in pod.spreads if is_hard(each) == is_hard(spread)]
        counts = {}
        for node in self.nodes.values():
            if (
                all(key in node.labels for key in keys)
                and (spread.get("nodeAffinityPolicy") == "Ignore" or is_selected(node, pod))
                and (spread.get("nodeTaintsPolicy") != "Honor" or tolerates_taints(node, pod))
            ):
                domain = node.labels[spread["topologyKey"]]
                staying = [other for other in node.pods if not other.terminating]
                counts[domain] = counts.get(domain, 0) + sum(
                    selects(spread, pod, p) for p in staying
                )
        return counts

    def keeps_spread(self, node, pod, spread):
        if spread["topologyKey"] not in node.labels:
            return False
        counts = self.spread_counts(pod, spread)
        fewest = min(counts.values()) if len(counts) >= spread.get("minDomains", 1) else 0
        here = counts.get(node.labels[spread["topologyKey"]], 0) + selects(spread, pod, pod)
        return here - fewest <= spread["maxSkew"]

    def evenness(self, feasible, pod):
        spreads = [each for each in pod.spreads if not is_hard(each)]
        if not spreads:
            return {}
        nodes = [n for n in feasible if all(each["topologyKey"] in n.labels for each in spreads)]
        crowding = Counter()
        for spread in spreads:
            key, counts = spread["topologyKey"], self.spread_counts(pod, spread)
            weight = math.log(len({node.labels[key] for node in nodes}) + 2)
            for node in nodes:
                crowding[node.name] += (
                    counts.get(node.labels[key], 0) * weight + spread["maxSkew"] - 1
                )
        low, high = min(crowding.values(), default=0), max(crowding.values(), default=0)
        return {
            name: 100 * (high + low - n) / high if high else 100 for name, n in crowding.items()
        }

    def attraction(self, node, pod):
        total = 0
        for field, sign in (("podAffinity", 1), ("podAntiAffinity", -1)):
            for each in pod.terms(field, PREFERRED):
                total += (
                    sign * each["weight"] * self.matches_near(node, pod, each["podAffinityTerm"])
                )
        for other, its_node in self.with_affinity:
            weighted = [(1, term) for term in other.terms("podAffinity", REQUIRED)]
            for field, sign in (("podAffinity", 1), ("podAntiAffinity", -1)):
                preferences = other.terms(field, PREFERRED)
                weighted += [
                    (sign * each["weight"], each["podAffinityTerm"]) for each in preferences
                ]
            for weight, term in weighted:
                total += weight * (together(node, its_node, term) and selects(term, other, pod))
        return total

    def image_locality(self, node, pod):
        images = [f"{container['image']}:latest" for container in pod.spec["containers"]]
        size = sum(
            node.images[image]
            * sum(image in n.images for n in self.nodes.values())
            / len(self.nodes)
            for image in images
            if image in node.images
        )
        low, high = 23 * MIB, 1000 * MIB * len(images)
        return 100 * (min(max(size, low), high) - low) / (high - low)


def slots(node, pod):
    rooms = ((node.allocatable.get(r, 0) - node.used[r]) // n for r, n in pod.request.items())
    return max(min(rooms), 0)


def allows(node, pod):
    cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    is_open = not node.cordoned or tolerates(pod, cordon)
    return is_open and is_selected(node, pod) and tolerates_taints(node, pod)


def is_selected(node, pod):
    wanted = pod.spec.get("nodeSelector", {})
    required = pod.affinity.get("nodeAffinity", {}).get(REQUIRED)
    return all(node.labels.get(key) == value for key, value in wanted.items()) and (
        not required or any(meets_term(node, term) for term in required["nodeSelectorTerms"])
    )


def meets_term(node, term):
    results = [meets(node.labels, each) for each in term.get("matchExpressions", [])]
    results += [meets({"metadata.name": node.name}, each) for each in term.get("matchFields", [])]
    return bool(results) and all(results)


def meets(labels, expression):
    value, values = labels.get(expression["key"]), expression.get("values", [])
    if expression["operator"] in ("Gt", "Lt"):
        difference = int(value) - int(values[0]) if value and value.isdigit() else 0
        return difference > 0 if expression["operator"] == "Gt" else difference < 0
    answers = {
        "In": value in values,
        "NotIn": value not in values,
        "Exists": value is not None,
        "DoesNotExist": value is None,
    }
    return answers[expression["operator"]]


def tolerates(pod, taint):
    return any(
        each.get("key", taint["key"]) == taint["key"]
        and each.get("effect", taint["effect"]) == taint["effect"]
        and (each.get("operator") == "Exists" or each.get("value") == taint.get("value"))
        for each in pod.spec.get("tolerations", [])
    )


def tolerates_taints(node, pod):
    return all(t["effect"] == "PreferNoSchedule" or tolerates(pod, t) for t in node.taints)


def soft_taints(node, pod):
    return sum(t["effect"] == "PreferNoSchedule" and not tolerates(pod, t) for t in node.taints)


def clash(port, other):
    addresses = {port.get("hostIP", "0.0.0.0"), other.get("hostIP", "0.0.0.0")}
    return port["hostPort"] == other["hostPort"] and (len(addresses) == 1 or "0.0.0.0" in addresses)


def together(node, other, term):
    key = term["topologyKey"]
    return key in node.labels and node.labels[key] == other.labels.get(key)


def selects(term, owner, pod):
    selector = term["labelSelector"]
    return (
        pod.namespace in term.get("namespaces", [owner.namespace])
        and selector.get("matchLabels", {}).items() <= pod.labels.items()
        and all(meets(pod.labels, each) for each in selector.get("matchExpressions", []))
    )


def is_hard(spread):
    return spread["whenUnsatisfiable"] == "DoNotSchedule"


def fill(node, pod, resource):
    return (node.used[resource] + pod.request.get(resource, 0)) / node.allocatable[resource]


def least_requested(node, pod):
    if "cpu" not in pod.request and "memory" not in pod.request:
        return 100 * (1 - fill(node, pod, "pods"))
    return 100 * (1 - (fill(node, pod, "cpu") + fill(node, pod, "memory")) / 2)


def balance(node, pod):
    if list(pod.request) == ["pods"]:
        return 100
    resources = ["cpu", "memory", *({"nvidia.com/gpu"} & pod.request.keys())]
    fills = [fill(node, pod, resource) for resource in resources]
    mean = sum(fills) / len(fills)
    return 100 * (1 - math.sqrt(sum((each - mean) ** 2 for each in fills) / len(fills)))


def binpack(node, pod):
    fills = [fill(node, pod, resource) for resource in ("cpu", "memory") if resource in pod.request]
    return 100 * sum(fills) / len(fills) if fills else 0


def preferred_weights(node, pod):
    preferences = pod.terms("nodeAffinity", PREFERRED)
    return sum(each["weight"] for each in preferences if meets_term(node, each["preference"]))
