"""From a source's answer and the nodes, to the HyperNodes that it wants."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeVar

import re2

from lahar.api.names import HOSTNAME
from lahar.discovery.config import LABEL, NVLINK, Source
from lahar.discovery.findings import Findings, Reason
from lahar.discovery.formats.nvidia_smi import clique_in_label
from lahar.discovery.hosts import Directory
from lahar.discovery.labels import from_labels
from lahar.discovery.reports import Answer, Neighbours, NodeReports, Reports, Unreadable
from lahar.discovery.trees import Group, Tree, name_for, with_nodes_kept
from lahar.discovery.wiring import Link, Wiring, from_wiring, warn_of_strangers

T = TypeVar("T")

CLIQUE_LABEL = "nvidia.com/gpu.clique"


class Node(NamedTuple):
    labels: Mapping[str, str]
    reports: NodeReports


def survey(source: Source, answer: Answer, nodes: Mapping[str, Node], stored: Tree) -> Findings:
    """`stored` has the source's own HyperNodes. With an empty tree, nothing is to be changed."""
    if source.name == LABEL:
        labels = {name: node.labels for name, node in nodes.items()}
        findings = from_labels(source.label_types, labels, stored)
    elif isinstance(answer, Wiring):
        findings = from_wiring(source, answer, _directory(nodes), stored)
    elif source.name == NVLINK:
        findings = _from_cliques(source, answer, nodes)
    else:
        findings = _from_lldp(source, answer, nodes, stored)
    if findings.tree:
        findings.tree = with_nodes_kept(findings.tree, stored, findings.unsure)
    else:
        findings.warnings[Reason.EMPTY] = "no node was found in any domain, so nothing is changed"
    return findings


def _directory(nodes: Mapping[str, Node]) -> Directory:
    return Directory(
        (each, name)
        for name, node in nodes.items()
        for each in (name, node.labels.get(HOSTNAME) or name)
    )


def _by_node(by_host: Mapping[str, T], directory: Directory) -> tuple[dict[str, T], list[str]]:
    """With the hosts that match no node."""
    found = {host: directory.find(host) for host in sorted(by_host)}
    strangers = [host for host, node in found.items() if not node]
    return {node: by_host[host] for host, node in found.items() if node}, strangers


def _note_gaps(findings: Findings, strangers: list[str], unreadable: Mapping[str, str]) -> None:
    warn_of_strangers(findings, strangers)
    findings.unsure.update(unreadable)
    cases = (f"{node}: {cause}" for node, cause in unreadable.items())
    findings.warn(
        Reason.UNREADABLE, "these nodes stay where they were, for want of a report", cases
    )


def _from_cliques(source: Source, answer: Reports, nodes: Mapping[str, Node]) -> Findings:
    reports, strangers = _by_node(answer.cliques, _directory(nodes))
    members, unreadable, disagreements = defaultdict(set), {}, []
    for name, node in nodes.items():
        clique = reports.get(name) if node.reports.clique is None else node.reports.clique
        if label := node.labels.get(CLIQUE_LABEL):
            if isinstance(clique, str) and clique != clique_in_label(label):
                disagreements.append(name)
            clique = clique_in_label(label)
        if isinstance(clique, Unreadable):
            unreadable[name] = clique.cause
        elif clique:
            members[clique].add(name)

    findings = Findings()
    for clique, names in members.items():
        cluster, _, number = clique.partition(".")
        name = name_for(NVLINK, f"{cluster[:8]}-{number}", clique)
        findings.tree[name] = Group(source.first_tier, NVLINK, frozenset(names))
    _note_gaps(findings, strangers, unreadable)
    message = f"on these nodes nvidia-smi contradicts {CLIQUE_LABEL}, and the label is believed"
    findings.warn(Reason.DISAGREEMENT, message, disagreements)
    return findings


def _from_lldp(
    source: Source, answer: Reports, nodes: Mapping[str, Node], stored: Tree
) -> Findings:
    directory = _directory(nodes)
    reports, strangers = _by_node(answer.neighbours, directory)
    for name, node in nodes.items():
        if node.reports.neighbours is not None:
            reports[name] = node.reports.neighbours

    heard = {each for report in reports.values() if isinstance(report, tuple) for each in report}
    pattern = re2.compile(source.interfaces or ".*")
    interfaces = set(filter(pattern.fullmatch, {each.interface for each in heard}))
    peers = set(filter(directory.find, {each.name for each in heard}))  # Nodes, back to back.
    wiring, unreadable = Wiring(is_one_network=True), {}
    for name, report in reports.items():
        if isinstance(report, Unreadable):
            unreadable[name] = report.cause
            continue
        for each in report:
            if each.interface in interfaces and each.name not in peers:
                wiring.leaves[name].add(each.chassis)
                wiring.titles[each.chassis] = each.name or each.chassis
        if name not in wiring.leaves:
            # An lldpd that has just started has heard nobody yet.
            unreadable[name] = "it lists no switch" + " on those interfaces" * bool(report)
    wiring.links.update(_links_among(answer.switches, wiring.titles))

    findings = from_wiring(source, wiring, directory, stored)
    _note_gaps(findings, strangers, unreadable)
    return findings


def _links_among(switches: Mapping[str, Neighbours], titles: dict[str, str]) -> Iterator[Link]:
    """Both ends must be leaves or have a report, which leaves out hosts and management switches.

    A report does not say whose it is, so its key is matched to the names that others have heard.
    """
    names = {(each.name, each.chassis) for report in switches.values() for each in report}
    heard = Directory(names | {(title, chassis) for chassis, title in titles.items()})
    chassis_of = {name: heard.find(name) or name for name in switches}
    titles |= {chassis: name for name, chassis in chassis_of.items() if chassis not in titles}
    for name, report in switches.items():
        yield from ((chassis_of[name], each.chassis) for each in report if each.chassis in titles)
