from hypothesis import given
from hypothesis import strategies as st

from lahar_gateway.on_kubernetes.log_position import LogPosition

texts = st.binary(max_size=8).map(lambda text: text.replace(b"\n", b" ") + b"\n")


def stream(lines):
    return b"".join(b"2025-01-01T00:00:07.%09dZ " % n + text for n, text in enumerate(lines))


@given(st.lists(texts, max_size=6), st.lists(st.integers(0, 250)), st.integers(1, 60))
def test_each_byte_is_sent_once_wherever_the_streams_are_cut(lines, cuts, piece_size):
    position, sent = LogPosition(), b""
    for cut in (*cuts, None):
        position.resume()
        data = stream(lines)[:cut]
        for start in range(0, len(data), piece_size):
            sent += position.advance(data[start : start + piece_size])
    assert sent == b"".join(lines)


def test_a_kubelets_complaint_is_passed_on():
    complaint = b"unable to retrieve container logs for containerd://0a1b2c"
    assert LogPosition().advance(complaint) == complaint
