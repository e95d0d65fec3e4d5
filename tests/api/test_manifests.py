import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lahar.api.errors import InvalidError
from lahar.api.limits import MAX_FILE_BYTES
from lahar.api.manifests import decode_text, read_documents, read_manifests

OBJECTS = [
    {"kind": "ConfigMap", "data": {"script": "one\ntwo\n", "who": "café 😀"}},
    {"kind": "Queue", "spec": {"weight": 2}},
]
YAML = """\
kind: ConfigMap
data:
  script: |
    one
    two
  who: café 😀
---
kind: Queue
spec: {weight: 2}
"""
LIST = json.dumps({"kind": "List", "items": OBJECTS}, indent="\t")


def objects(text):
    data = text.encode() if isinstance(text, str) else text
    return [manifest.object for manifest in read_manifests(data, "f.yaml")]


def refusal(text):
    with pytest.raises(InvalidError) as failure:
        objects(text)
    return str(failure.value)


@pytest.mark.parametrize("text", [YAML, LIST], ids=["yaml", "json"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_it_does_not_matter_how_a_file_was_saved(text, newline, mark, encoding):
    assert objects((mark + text.replace("\n", newline)).encode(encoding)) == OBJECTS


@pytest.mark.parametrize(
    "text",
    [
        "# note\n---\n---\n" + YAML.replace("---", "---\n# nothing\n--- # more") + "...\n---\n",
        "\ufeff" + YAML.replace("---\n", "---\n\ufeff"),
        json.dumps(OBJECTS),
        "\n".join(map(json.dumps, OBJECTS)),
        "\n---\n".join(json.dumps(each, ensure_ascii=False) for each in OBJECTS),
    ],
    ids=["empty documents", "joined files", "array", "JSON lines", "JSON documents"],
)
def test_it_does_not_matter_how_objects_are_put_together(text):
    assert objects(text) == OBJECTS


def test_each_object_knows_where_it_came_from():
    text = b"kind: Queue\n---\napiVersion: v\nkind: JobList\nitems: [{}, {spec: {}}]"

    manifests = read_manifests(text, "train.yaml")

    assert [each.source for each in manifests] == [
        "train.yaml, document 1",
        "train.yaml, document 2, item 1",
        "train.yaml, document 2, item 2",
    ]
    assert manifests[2].object == {"apiVersion": "v", "kind": "Job", "spec": {}}


def test_merged_keys_yield_to_own_keys_and_aliases_are_copies():
    (obj,) = objects("a: &a {x: 1, y: [1]}\nb: &b {x: 2, z: 3}\nc: {z: 4, <<: [*a, *b]}\nd: *a")

    assert obj["c"] == {"x": 1, "y": [1], "z": 4}
    assert obj["d"] == obj["a"]
    assert obj["d"] is not obj["a"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0644", 0o644),
        ("0o644", 0o644),
        ("0x1F", 31),
        ("1_000", 1000),
        ("-.5", -0.5),
        ("yes", True),
        ("'yes'", "yes"),
        ("y", "y"),
        ("~", None),
        ("22:22", "22:22"),
        ("1e3", "1e3"),
        ("1.2.3", "1.2.3"),
        ("=", "="),
        ("2025-01-31", "2025-01-31"),
        ("2025-01-31T12:00:00Z", "2025-01-31T12:00:00Z"),
        ("!!str 12", "12"),
        ("!!binary aGk=", "hi"),
        ("{1: a, no: b, 2025-01-31: c}", {"1": "a", "no": "b", "2025-01-31": "c"}),
        (str(2**64), str(2**64)),
    ],
)
def test_scalars_are_plain_json_values(text, value):
    assert read_documents(f"v: {text}".encode(), "f") == [{"v": value}]


def test_a_huge_json_integer_is_not_rounded():
    assert objects(f'{{"v": {10**30 + 1}}}') == [{"v": str(10**30 + 1)}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "f.yaml, line 3: duplicate key 'a', first given on line 1"),
        ('{"a": {"b": "}"},\n"b": 1,\n"a": 2}', "line 3: duplicate key 'a', first given on line 1"),
        ("a: [1\nb: 2", "f.yaml, line 2, column 2: bad YAML: did not find expected ',' or ']'"),
        ('{"a": 1\n"b": 2}', "f.yaml, line 2, column 1: bad JSON: expecting ',' delimiter"),
        ('{\n/* note */ "a": 1}', "line 2: bad JSON: it cannot have comments"),
        ("a:\n\tb: 1", "indent with spaces, not tabs"),
        ("a:\u00a01\nb: 2", "no-break spaces"),
        ("```yaml\na: 1\n```", "remove the Markdown fence"),
        ("a: {{ name }}", "template"),
        ("a: 1\nb: \x07", "line 2: bad YAML: control characters"),
        (b"a: 1\nb: caf\xe9", "line 2: byte 0xE9 is not valid UTF-8"),
        ("a: .inf", "line 1: .inf is not a finite number"),
        ('{"NaN": 1,\n"a": NaN}', "line 2: NaN is not a finite number"),
        ('{"a": 1e999}', "1e999 is not a finite number"),
        ('{"a": "\\udc00"}', "surrogate"),
        ("a: !!binary /w==", "!!binary must be UTF-8"),
        ("a: !!python/name:os.getcwd", "unknown tag !!python/name"),
        ("a: !!set {x}", "unknown tag !!set"),
        ("a: *b", "no anchor &b"),
        ("a: &a {b: *a}", "recursive"),
        ("<<: 1", "merges only mappings"),
        ("just words", "document 1: must be an object"),
    ],
)
def test_a_refusal_names_the_place_and_the_cause(text, message):
    assert message in refusal(text)


def nested(levels):
    return '{"a": ' * levels + "1" + "}" * levels


@pytest.mark.parametrize("lead", ["", "# YAML\n"])
def test_nesting_is_limited_to_100_levels(lead):
    assert objects(lead + nested(100))
    for text in (nested(101), nested(200_000), "[" * 200_000, "- " * 200_000):
        assert "limit of 100 levels" in refusal(lead + text)


def test_aliases_cannot_nest_past_the_limit():
    chain = "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(150))
    assert "limit of 100 levels" in refusal("a0: &a0 []\n" + chain)


def test_alias_expansion_is_bounded_in_an_object_and_in_a_file():
    doubling = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    assert "alias expansion makes this larger than the limit" in refusal("a0: &a0 x\n" + doubling)
    many = f"- &big {{a: {'x' * 10**6}}}\n" + "- *big\n" * 1000
    assert "alias expansion is larger than the limit of 16 MiB a file" in refusal(many)


@pytest.mark.parametrize("lead", ["", "# YAML\n"])
def test_the_size_limit_is_for_each_object_of_a_list(lead):
    def listed(size):
        return lead + json.dumps({"kind": "List", "items": [{"a": "x" * size}] * 3})

    assert len(objects(listed(1_500_000))) == 3
    assert "limit of 1.5 MiB an object" in refusal(listed(1_600_000))


def test_a_huge_file_is_refused():
    with pytest.raises(InvalidError, match="limit of 256 MiB a file"):
        decode_text(bytes(MAX_FILE_BYTES + 1), "f")


PIECES = ['{"a"', *"{}[]:,\n\t\"'-?|>#!", " ", ": ", "- ", "&a ", "*a", "<<", "0_", "1", "---\n"]


@given(st.lists(st.sampled_from(PIECES)).map("".join).map(str.encode) | st.binary())
def test_any_bytes_give_json_or_a_refusal(data):
    try:
        documents = read_documents(data, "f")
    except InvalidError as error:
        assert str(error).startswith("f")
    else:
        assert json.loads(json.dumps(documents, allow_nan=False)) == documents
