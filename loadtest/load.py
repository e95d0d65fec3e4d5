"""What one run of Locust is to do."""

import math
from dataclasses import dataclass

LOAD_VARIABLE = "LOADTEST_LOAD"  # Carries a Load to the locustfile, as JSON.
TIMEOUT = 30.0
_RATE_PER_AGENT = 5


@dataclass(frozen=True, slots=True)
class Load:
    rate: int
    burst: int
    gangs: int
    run_for: float
    connections: int
    prefix: str  # Of the name of all that this run creates.
    journal: str  # A file, with a line `POD` for each request and `POD NODE` for each answer.

    @property
    def agents(self) -> int:
        return math.ceil(self.rate / _RATE_PER_AGENT)

    def users(self, scenario: str) -> dict[str, int]:
        """How many there are of each class in the locustfile."""
        return {
            "steady": {"Agent": self.agents},
            "burst": {"Burst": 1},
            "mixed": {"Agent": self.agents, "Trainer": self.gangs},
        }[scenario]
