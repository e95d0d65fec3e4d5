from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def is_missed(self):
        too_low = self.at_least is not None and self.value < self.at_least
        return too_low or (self.at_most is not None and self.value > self.at_most)

    def __str__(self):
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.2f}"
        bounds = {"at least": self.at_least, "at most": self.at_most}
        target = "".join(f"{word} {bound:,}" for word, bound in bounds.items() if bound is not None)
        verdict = f"{'MISSED' if self.is_missed else 'met'}: {target}" if target else ""
        return f"{self.what:<68}{value:>9} {self.unit:<9}{verdict}".rstrip()
