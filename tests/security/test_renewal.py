"""When certificates are renewed, judged by a verifier over simulated years."""

from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from lahar.api.errors import LaharError
from lahar_certificates.keyring import AUTHORITY_LIFE, decode, encode, renew
from tests.security.parts import NAMES

START = datetime(2030, 1, 1, tzinfo=UTC)
MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)


def trusts(client, server, now):
    """Whether a client with one keyring's bundle accepts the other's certificate."""
    roots = Store(x509.load_pem_x509_certificates(client.bundle.encode()))
    verifier = (
        PolicyBuilder().store(roots).time(now).build_server_verifier(x509.DNSName("localhost"))
    )
    try:
        verifier.verify(server.serving.parsed, [])
    except VerificationError:
        return False
    return True


def checked(keyring, now, names=NAMES):
    return renew(keyring, names, now).published(now)


def test_for_twenty_years_a_side_that_lags_still_agrees_with_the_other():
    keyring, authorities, certificates = checked(None, START), set(), set()
    for days in range(5, 20 * 365, 5):
        now = START + days * DAY
        behind, keyring = keyring, checked(keyring, now)
        assert trusts(behind, keyring, now) and trusts(keyring, behind, now), now
        assert len(keyring.authorities) <= 2
        authorities.add(keyring.authorities[-1].pair)
        certificates.add(keyring.serving)
    assert len(authorities) == 3
    assert 100 < len(certificates) < 125


def test_a_ca_that_comes_late_signs_only_once_kubelets_have_had_time():
    now = START + AUTHORITY_LIFE - DAY
    first_only = checked(None, START)
    old = checked(first_only, now)  # The service was away until the CA's last day.
    assert len(old.authorities) == 2
    assert old.serving.parsed.issuer == old.authorities[0].pair.parsed.subject
    assert checked(old, now + 9 * MINUTE) == old

    new = checked(old, now + 10 * MINUTE)
    assert new.serving.parsed.issuer == new.authorities[1].pair.parsed.subject
    assert trusts(old, new, now + 2 * DAY)
    assert not trusts(first_only, new, now + 10 * MINUTE)


def test_a_ca_that_could_not_be_published_signs_nothing():
    now = START + AUTHORITY_LIFE - DAY
    unpublished = renew(checked(None, START), NAMES, now)
    assert renew(unpublished, NAMES, now + 600 * MINUTE) == unpublished


def test_when_all_has_expired_it_starts_again():
    now = START + AUTHORITY_LIFE + DAY
    keyring = checked(checked(None, START), now)
    assert len(keyring.authorities) == 1 and trusts(keyring, keyring, now)


def test_replicas_with_different_names_settle_and_a_dropped_name_goes_at_the_next_renewal():
    old, new = frozenset({"a", "b"}), frozenset({"b", "::1"})
    both = checked(checked(None, START, old), START, new)
    assert both.serving.names == old | new
    assert checked(both, START, old) == checked(both, START, new) == both
    assert checked(both, START + 61 * DAY, new).serving.names == new


@pytest.mark.parametrize("damage", [("{", "["), ("BEGIN CERT", "BEGIN"), ("END PRIVATE", "END")])
def test_a_damaged_keyring_is_named_and_not_quoted(damage):
    keyring = checked(None, START)
    assert decode(encode(keyring), "it") == keyring
    with pytest.raises(LaharError, match=r"^it is damaged; delete it to start with a new CA$"):
        decode(encode(keyring).replace(*damage), "it")
