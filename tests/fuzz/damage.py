"""Strategies that spoil a valid input, and the one thing that every parser must promise."""

import json

from hypothesis import strategies as st

from lahar.api.errors import LaharError
from tests.fuzz.oddities import NUMERALS, TEXTS, VALUES, altered, paths_in

_MARKS = [*"\0\t\n\r \"'\\,.:;=!-+*/#&%@|<>()[]{}", "\ufeff", "\u2028", "\xa0", "\ud800", "😀"]
_PIECES = st.sampled_from(_MARKS) | st.sampled_from(NUMERALS) | st.sampled_from(TEXTS)
# What leaks when a parser lets Python speak for it.
_PYTHONS_OWN = (
    *("invalid literal for", "could not convert", "set_int_max_str_digits", "values to unpack"),
    *("codec can't", "object has no attribute", "NoneType", "isoformat"),
)
_LONGEST_MESSAGE = 5000


@st.composite
def damaged(draw, *samples):
    """One of the texts, with a few places cut, repeated or written over."""
    text = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.sampled_from([0, 0, 1, 1, 2, 8, len(text)]))
        text = (
            text[:start] + draw(_PIECES | st.sampled_from(["", text[start:end] * 2])) + text[end:]
        )
    return text


def damaged_files(*samples):
    encodings = st.sampled_from(["utf-8"] * 8 + ["utf-16", "utf-32"])
    encoded = st.builds(str.encode, damaged(*samples), encodings, st.just("surrogatepass"))
    return encoded | st.binary(max_size=16)


@st.composite
def misshapen(draw, *documents):
    """One of the documents as JSON, with one value made odd or left out."""
    document, chance = draw(st.sampled_from(documents)), draw(st.randoms(use_true_random=True))
    _, *paths = paths_in(document)
    return json.dumps(altered(document, chance.choice(paths), chance.choice(VALUES))).encode()


def read(parse, *arguments, refusal=LaharError):
    """The value; or None, if it is refused in the way that callers expect and in plain words."""
    try:
        return parse(*arguments)
    except refusal as error:
        message = str(error)
    assert 0 < len(message) < _LONGEST_MESSAGE
    assert not any(words in message for words in _PYTHONS_OWN), message
    return None
