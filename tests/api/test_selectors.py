import pytest

from lahar.api.errors import LaharError
from lahar.api.selectors import parse_selector, selector_of

LABELS = {"team": "vision", "example.com/gpus": "8", "empty": ""}


@pytest.mark.parametrize(
    ("matching", "failing"),
    [
        ("team=vision", "team=speech"),
        (" team == vision ", "absent==vision"),
        ("absent!=vision", "team!=vision"),
        ("team in (speech, vision)", "absent in (vision)"),
        ("absent notin (vision)", "team notin (speech,vision)"),
        ("empty", "absent"),
        ("!absent", "!empty"),
        ("empty=", "absent="),
        ("example.com/gpus>7", "example.com/gpus>8"),
        ("example.com/gpus<10", "team<10"),
        ("team in (a,vision),!absent", "team=vision,absent"),
    ],
)
def test_kubectl_selectors_match_as_in_kubernetes(matching, failing):
    assert parse_selector(matching).matches(LABELS)
    assert not parse_selector(failing).matches(LABELS)


def test_an_empty_selector_matches_everything():
    assert parse_selector("").matches({})
    assert selector_of({}).matches(LABELS)


@pytest.mark.parametrize("text", ["=a", "a=b,", "a in b", "a in (b", "a>b", "a b", "!a=b", ","])
def test_a_malformed_selector_is_refused(text):
    with pytest.raises(LaharError, match="bad label selector"):
        parse_selector(text)


def test_an_object_selector_needs_its_labels_and_its_expressions():
    no_spot = {"key": "spot", "operator": "DoesNotExist"}
    selector = selector_of({"matchLabels": {"team": "vision"}, "matchExpressions": [no_spot]})

    assert selector.matches(LABELS)
    assert not selector.matches(LABELS | {"spot": "true"})
    assert not selector.matches({})


def test_anchors_are_labels_that_every_match_has_one_of():
    assert parse_selector("!spot,team in (a,b)").anchors() == (("team", "a"), ("team", "b"))
    assert parse_selector("team!=a").anchors() == ()
