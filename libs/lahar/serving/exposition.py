"""Reading a few metrics out of an engine's /metrics page."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from prometheus_client.parser import text_string_to_metric_families

from lahar.api.serving import Signal

_ENDINGS = ("_total", "_bucket", "_sum", "_count")
_LARGEST_VALUE = 1e100  # So that sums and differences stay finite.


@dataclass(slots=True)
class Page:
    """Series that differ in their labels are added up, since a pod may have several engines."""

    values: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    series: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    buckets: dict[str, dict[float, float]] = field(default_factory=dict)
    labels: dict[str, Mapping[str, str]] = field(default_factory=dict)  # Of the last series.
    counters: set[str] = field(default_factory=set)

    def name_of(self, signal: Signal, ending: str = "") -> str | None:
        return next((name for name in signal.names if name + ending in self.values), None)

    def get(self, signal: Signal, ending: str = "") -> float | None:
        name = self.name_of(signal, ending)
        return self.values[name + ending] if name else None


def read_page(text: str, names: Collection[str], *, buckets: bool = False) -> Page:
    """Raises ValueError. A page has thousands of lines, so only the wanted ones are parsed."""
    stems = tuple({name.removesuffix("_total") for name in names})
    starts = (*stems, *(f"# TYPE {stem}" for stem in stems))
    lines: Iterable[str] = (line for line in text.split("\n") if line.startswith(starts))
    if not buckets:
        lines = (line for line in lines if "_bucket{" not in line)
    page = Page()
    try:
        families = list(text_string_to_metric_families("\n".join(lines)))
    except (LookupError, TypeError, OverflowError) as error:
        raise ValueError(str(error)) from None
    for family in families:
        for name, labels, value, *_ in family.samples:
            if not abs(value) < _LARGEST_VALUE:
                continue
            if name.endswith("_bucket") and "le" in labels:
                counts = page.buckets.setdefault(name.removesuffix("_bucket"), defaultdict(float))
                counts[float(labels["le"])] += value
                continue
            page.values[name] += value
            page.series[name] += 1
            page.labels[name] = labels
            if family.type == "counter" or (family.type == "unknown" and name.endswith(_ENDINGS)):
                page.counters.add(name)
    return page
