"""Which objects a command line means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from lahar.api.errors import InvalidError, LaharError, Problem, shorten
from lahar.api.kinds import KINDS, Kind, find_kind
from lahar.api.objects import Json
from lahar.client import Client, NotFoundError


@dataclass(frozen=True, slots=True)
class Target:
    """One object or, with no name, all of a kind that match."""

    kind: Kind
    name: str = ""
    namespace: str = ""
    all_namespaces: bool = False
    selector: str = ""

    @classmethod
    def of(cls, obj: Json) -> Self:
        metadata = obj["metadata"]
        return cls(KINDS[obj["kind"]], metadata["name"], metadata.get("namespace", ""))

    @property
    def resource(self) -> str:
        """The kind as kubectl prints it: "pod" or "job.batch.volcano.sh"."""
        return f"{self.kind.name.lower()}.{self.kind.group}".rstrip(".")

    def __str__(self) -> str:
        return f"{self.resource}/{self.name}"

    def fetch(self, client: Client) -> list[Json]:
        if self.name:
            return [client.get(self.kind.name, self.name, namespace=self.namespace)]
        return client.list(
            self.kind.name,
            namespace=self.namespace,
            all_namespaces=self.all_namespaces,
            selector=self.selector,
        )


def parse_targets(
    words: Sequence[str] | None, namespace: str, all_namespaces: bool = False, selector: str = ""
) -> list[Target]:
    targets = [
        Target(find_kind(kind), name, namespace, all_namespaces, selector)
        for kind, name in _kinds_and_names(words or ())
    ]
    for target in targets:
        if target.name and selector:
            raise LaharError("give names or a selector, not both")
        if target.name and all_namespaces and target.kind.namespaced:
            raise LaharError("a name needs one namespace; use -n rather than -A")
    return targets


def explicit_targets(
    words: Sequence[str] | None,
    files: Sequence[str] | None,
    namespace: str,
    selector: str,
    everything: bool,
) -> list[Target]:
    """For commands in which a bare kind, as from an empty shell variable, must not mean all."""
    if files:
        if words or selector or everything:
            raise LaharError("-f cannot be combined with names, -l or --all")
        return _targets_in_files(files, namespace)
    targets = parse_targets(words, namespace, selector=selector)
    if sum(map(bool, (targets[0].name, selector.strip(), everything))) != 1:
        raise LaharError(f"say which {targets[0].kind.plural}: by name, with -l, or with --all")
    return targets


def one_target(words: Sequence[str] | None, namespace: str, default_kind: str) -> Target:
    """From NAME, KIND/NAME or KIND NAME."""
    if words and len(words) == 1 and "/" not in words[0]:
        words = [default_kind, *words]
    targets = parse_targets(words, namespace)
    if len(targets) > 1:
        raise LaharError("name just one object")
    return targets[0]


def fetch_all(client: Client, targets: Sequence[Target]) -> tuple[list[Json], list[str]]:
    """The objects that exist, and a message for each named one that does not."""
    objects, missing = [], []
    for target in targets:
        try:
            objects += target.fetch(client)
        except NotFoundError as error:
            missing.append(str(error))
    return objects, missing


def nothing_found(targets: Sequence[Target]) -> str:
    first = targets[0]
    everywhere = first.all_namespaces or not first.kind.namespaced
    place = "" if everywhere else f" in namespace {first.namespace or 'default'}"
    return f"no {' or '.join(target.kind.plural for target in targets)} found{place}"


def _kinds_and_names(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    if not words:
        raise LaharError(f"name a kind: {', '.join(kind.plural for kind in KINDS.values())}")
    if any("/" in word for word in words):
        for word in words:
            kind, _, name = word.partition("/")
            if not name:
                raise LaharError(f"{shorten(word)!r} is not KIND/NAME; write all names that way")
            yield kind, name
        return
    kinds, *names = words
    if not all(names):
        raise LaharError("a name is empty")
    yield from ((kind, name) for kind in kinds.split(",") for name in names or [""])


def _targets_in_files(files: Sequence[str], namespace: str) -> list[Target]:
    from lahar.cli.files import read_manifest_files

    targets, problems = [], []
    for manifest in read_manifest_files(files):
        try:
            targets.append(_target_in(manifest.object, namespace))
        except LaharError as error:
            problems.append(Problem("", str(error), manifest.source))
    if problems:
        raise InvalidError(problems)
    return targets


def _target_in(obj: Json, namespace: str) -> Target:
    match obj:
        case {"apiVersion": str(version), "kind": str(word), "metadata": {"name": str(name)}} if (
            name
        ):
            kind = find_kind(word)
        case _:
            raise LaharError("needs apiVersion, kind and metadata.name")
    if version.rpartition("/")[0] != kind.group:
        raise LaharError(f"Lahar's {kind.name} is {kind.api_version}, not {shorten(version)}")
    own = str(obj["metadata"].get("namespace") or "")
    if kind.namespaced and own and namespace and own != namespace:
        raise LaharError(f"is in namespace {shorten(own)!r}, but -n says {shorten(namespace)!r}")
    return Target(kind, name, own or namespace)
