"""`lahar topology`: the trees of HyperNodes, with their use."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lahar.api.errors import LaharError
from lahar.api.kinds import HYPER_NODE, NODE, POD
from lahar.api.objects import Json
from lahar.api.resources import CPU, MEMORY, is_extended, quantities_of
from lahar.cli.explain import Format
from lahar.cli.output import Table, emit, emit_json
from lahar.client import AccessDeniedError, Client, NotFoundError
from lahar.standalone.terminal import tell

if TYPE_CHECKING:
    from lahar.api.hypernodes import Domain
    from lahar.cli.topology_use import Survey

_Walk = Sequence[tuple[int, "Domain"]]

_HEADER = ("NAME", "TIER", "TIER-NAME", "NODES", "FREE", "CPU", "MEMORY", "DEVICES")
_MOST_ROWS, _MOST_REMARKS = 100, 20
# A table's cells lose their spaces, so this stands in for those of the indentation.
_INDENT = "\ue000"


def topology(
    name: Annotated[
        str, Argument(metavar="NAME", help="Only this HyperNode and those in it.")
    ] = "",
    nodes: Annotated[bool, Option("--nodes", help="Show each node too.")] = False,
    depth: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Levels to show; 0 is all. Default: what fits 100 rows."),
    ] = None,
    output: Annotated[Format | None, Option("--output", "-o", help="Default: a table.")] = None,
) -> None:
    """Show the network's domains, and how much of each is in use."""
    from lahar.cli.topology_use import Survey

    with Client() as client:
        survey = Survey(_hypernodes(client), client.list(NODE), _pods(client))
    if depth is None and (output or nodes):
        depth = 0
    for_all = not name
    whole = survey.walk(name)
    levels = levels_that_fit(whole) if depth is None else depth or len(whole)
    shown = [(level, domain) for level, domain in whole if level < levels]
    if output:
        emit_json(as_json(survey, shown, with_nodes=nodes, with_rest=for_all))
        return
    emit("\n".join(as_lines(survey, shown, with_nodes=nodes, with_rest=for_all)))
    if hidden := len(whole) - len(shown):
        emit(f"\n{hidden:,} HyperNodes below these are not shown; name one, or pass --depth 0")
    for remark in remarks_on(survey, whole):
        tell(remark)


def _hypernodes(client: Client) -> list[Json]:
    try:
        return client.list(HYPER_NODE)
    except NotFoundError:
        install = "lahar crds | kubectl apply --server-side -f -"
        raise LaharError(f"the cluster has no HyperNode CRD; install it with `{install}`") from None


def _pods(client: Client) -> list[Json] | None:
    try:
        return client.list(POD, all_namespaces=True)
    except AccessDeniedError as error:  # The trees are worth showing without their use.
        tell(f"warning: the use is not known: {error}")
        return None


def levels_that_fit(walk: _Walk) -> int:
    counts = Counter(level for level, _ in walk)
    rows = accumulate(counts[level] for level in sorted(counts))
    return max(1, sum(count <= _MOST_ROWS for count in rows))


def as_json(survey: "Survey", walk: _Walk, *, with_nodes: bool, with_rest: bool) -> Json:
    def use_of(nodes: Iterable[str]) -> Json:
        use = survey.use_of(nodes)
        return {
            "nodeCount": use.nodes,
            "freeNodeCount": use.free_nodes if survey.knows_use else None,
            "allocatable": quantities_of(use.allocatable),
            "used": quantities_of(use.used) if survey.knows_use else None,
        }

    def each_of(nodes: Iterable[str]) -> Json:
        listed = ({"name": node, **use_of([node])} for node in sorted(nodes))
        return {"nodes": list(listed)} if with_nodes else {}

    hypernodes = [
        {
            "name": domain.name,
            "tier": domain.tier,
            "tierName": domain.tier_name,
            "parents": domain.parents,
            "children": domain.children,
            **use_of(domain.nodes),
            "fault": domain.fault,
            "warnings": list(survey.warnings_on(domain.name)),
            **each_of(domain.own_nodes),
        }
        for _, domain in walk
    ]
    rest = survey.nodes_in_none()
    return {"hypernodes": hypernodes} | (
        {"inNoHyperNode": use_of(rest) | each_of(rest)} if with_rest else {}
    )


def as_lines(survey: "Survey", walk: _Walk, *, with_nodes: bool, with_rest: bool) -> list[str]:
    rows: list[Sequence[str]] = [_HEADER]

    def add_nodes(level: int, nodes: Iterable[str]) -> None:
        for node in sorted(nodes) if with_nodes else ():
            rows.append([f"{_INDENT * 2 * level}node/{node}", "-", "-", *_cells(survey, [node])])

    for level, domain in walk:
        title = _INDENT * 2 * level + domain.name + " (faulty)" * bool(domain.fault)
        tier = str(domain.tier), domain.tier_name.replace(_INDENT, "?") or "-"
        rows.append([title, *tier, *_cells(survey, domain.nodes)])
        add_nodes(level + 1, domain.own_nodes)
    if with_rest and (rest := survey.nodes_in_none()):
        rows.append(["(in no HyperNode)", "-", "-", *_cells(survey, rest)])
        add_nodes(1, rest)
    return Table().format(rows).replace(_INDENT, " ").split("\n")


def _cells(survey: "Survey", nodes: Iterable[str]) -> list[str]:
    use = survey.use_of(nodes)

    def share(resource: str) -> str:
        used = _rounded(resource, use.used.get(resource, 0)) if survey.knows_use else "?"
        return f"{used}/{_rounded(resource, use.allocatable.get(resource, 0))}"

    devices = sorted(name for name, size in use.allocatable.items() if size and is_extended(name))
    return [
        str(use.nodes),
        str(use.free_nodes) if survey.knows_use else "?",
        share(CPU),
        share(MEMORY) + "Gi",
        ", ".join(f"{name} {share(name)}" for name in devices) or "-",
    ]


def _rounded(resource: str, amount: int) -> str:
    if unit := {CPU: 1000, MEMORY: 2**30}.get(resource):
        return f"{amount / unit:.1f}".removesuffix(".0")
    return str(amount)


def remarks_on(survey: "Survey", walk: _Walk) -> Iterator[str]:
    remarks = [*dict.fromkeys(f"fault: {domain.fault}" for _, domain in walk if domain.fault)]
    for _, domain in walk:
        remarks += (f"warning: {domain.name}: {each}" for each in survey.warnings_on(domain.name))
    yield from remarks[:_MOST_REMARKS]
    if more := len(remarks[_MOST_REMARKS:]):
        yield f"and {more:,} more; see -o json"
