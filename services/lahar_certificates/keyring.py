"""The authorities and the serving certificate, and when each is renewed. No I/O, and no clock.

Invariant: a new authority signs nothing until clients have had time to learn of it, and an old one
stays in the bundle until it expires, which nothing that it signed outlives. So a client and a
server may each be some way behind, and still agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from pydantic import AwareDatetime, TypeAdapter

from lahar.api.errors import LaharError
from lahar.runtime.tls import CA_FILE, CERTIFICATE_FILE, KEY_FILE
from lahar_certificates.issuing import Pair, issue, make_authority

AUTHORITY_LIFE = timedelta(days=3650)
AUTHORITY_NOTICE = timedelta(days=730)  # How long before its end it gets a successor.
CERTIFICATE_LIFE = timedelta(days=90)
CERTIFICATE_NOTICE = timedelta(days=30)
SETTLING = timedelta(minutes=10)  # A kubelet takes a minute or two to update a mounted Secret.


@dataclass(frozen=True)
class Authority:
    pair: Pair
    published: AwareDatetime | None = None  # Since when every copy of the bundle has had it.

    def is_known(self, now: datetime) -> bool:
        return self.published is not None and now >= self.published + SETTLING


@dataclass(frozen=True)
class Keyring:
    authorities: tuple[Authority, ...]  # The oldest first.
    serving: Pair

    @property
    def bundle(self) -> str:
        return "".join(each.pair.certificate for each in self.authorities)

    @property
    def files(self) -> dict[str, str]:
        """What the services get."""
        serving = self.serving
        return {CA_FILE: self.bundle, KEY_FILE: serving.key, CERTIFICATE_FILE: serving.certificate}

    def published(self, now: datetime) -> Self:
        marked = (replace(each, published=each.published or now) for each in self.authorities)
        return replace(self, authorities=tuple(marked))


_FORMAT = TypeAdapter(Keyring)


def encode(keyring: Keyring) -> str:
    return _FORMAT.dump_json(keyring, indent=2).decode()


def decode(text: str | bytes, source: str) -> Keyring:
    try:
        keyring = _FORMAT.validate_json(text)
        for pair in (keyring.serving, *(each.pair for each in keyring.authorities)):
            if pair.private_key().public_key() != pair.parsed.public_key():
                raise ValueError("the key of another certificate")
    except (ValueError, TypeError):  # Their messages may quote a key.
        raise LaharError(f"{source} is damaged; delete it to start with a new CA") from None
    return keyring


def renew(keyring: Keyring | None, names: frozenset[str], now: datetime) -> Keyring:
    """An equal keyring, unless something is due."""
    authorities = [a for a in keyring.authorities if now < a.pair.expires] if keyring else []
    if not authorities or authorities[-1].pair.expires - now < AUTHORITY_NOTICE:
        authorities.append(Authority(make_authority(now, now + AUTHORITY_LIFE)))
    signer = _signer(authorities, now).pair
    expires = min(now + CERTIFICATE_LIFE, signer.expires)
    serving = keyring.serving if keyring else None
    if not serving or (serving.expires - now < CERTIFICATE_NOTICE and serving.expires < expires):
        serving = issue(signer, names, now, expires)
    elif not names <= serving.names:
        # During an upgrade, two replicas with different names would otherwise undo each other.
        serving = issue(signer, names | serving.names, now, expires)
    return Keyring(tuple(authorities), serving)


def _signer(authorities: Sequence[Authority], now: datetime) -> Authority:
    """The oldest, for as long as it will do: people's copies of the bundle renew slowly."""
    oldest, newest = authorities[0], authorities[-1]
    is_ending = oldest.pair.expires < now + CERTIFICATE_LIFE
    return newest if is_ending and newest.is_known(now) else oldest
