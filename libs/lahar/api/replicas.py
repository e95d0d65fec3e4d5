"""Which of a scheduler's replicas a piece of work belongs to."""

from dataclasses import dataclass
from hashlib import blake2b


@dataclass(frozen=True, slots=True)
class Replicas:
    """The live replicas, as one of them sees it. One that is not among them owns nothing."""

    own: str = ""
    members: tuple[str, ...] = ("",)

    def owns(self, key: str) -> bool:
        if len(self.members) < 2:
            return self.own in self.members
        return self.owner_of(key) == self.own

    def owner_of(self, key: str) -> str:
        """Rendezvous hashing: a replica that comes or goes moves only the keys that are its own."""
        return max(self.members, key=lambda member: _weight(member, key))


NOT_A_MEMBER = Replicas(members=())


def _weight(member: str, key: str) -> bytes:
    return blake2b(f"{member}\n{key}".encode(), digest_size=8).digest()
