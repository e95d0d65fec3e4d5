"""Reading manifests from YAML or JSON files, however they were saved."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lahar.api.decoding.bounds import TOO_LARGE, DecodeError, check_bounds
from lahar.api.decoding.json_text import NotJsonError, parse_json
from lahar.api.decoding.yaml_text import parse_yaml
from lahar.api.errors import InvalidError, Problem, shorten
from lahar.api.limits import MAX_FILE_BYTES, MAX_OBJECT_BYTES
from lahar.api.objects import Json

# UTF-32's little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_OPENS_LIKE_JSON = re.compile(r'[\s\[]*+(?:\{\s*+["/]|/[/*])')
# Indentation and escapes make an object's text longer than the object, but not this much longer.
_LONGEST_OBJECT_TEXT = 8 * MAX_OBJECT_BYTES


@dataclass(frozen=True, slots=True)
class Manifest:
    """An object as its author wrote it. `source` is like "train.yaml, document 2"."""

    object: Json
    source: str


def read_manifests(data: bytes, source: str) -> list[Manifest]:
    """The objects in a file, with each `List` replaced by its items."""
    return [
        _manifest(value, place)
        for number, document in enumerate(_parse(data, source), start=1)
        for value, place in _objects_in(document, f"{source}, document {number}")
    ]


def read_documents(data: bytes, source: str) -> list[Any]:
    """The documents of any YAML or JSON file, as plain JSON values, but for the empty ones."""
    documents = _parse(data, source)
    for number, document in enumerate(documents, start=1):
        for value, place in _objects_in(document, f"{source}, document {number}"):
            _check_bounds(value, place)
    return documents


def read_json_manifest(text: str, source: str) -> Manifest:
    """One object, as the API carries it."""
    if len(text) > _LONGEST_OBJECT_TEXT:
        raise _invalid(TOO_LARGE, source)
    try:
        values = parse_json(text)
    except DecodeError as error:
        raise _invalid(str(error), source, error.place) from None
    if len(values) != 1:
        raise _invalid(f"must be one JSON object, not {len(values)}", source)
    return _manifest(values[0], source)


def decode_text(data: bytes, source: str) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file, with no byte order mark and only "\\n"."""
    if len(data) > MAX_FILE_BYTES:
        raise _invalid(f"larger than the limit of {MAX_FILE_BYTES // 2**20} MiB a file", source)
    encoding = _encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = _with_newlines(data[: error.start].decode(encoding)).count("\n") + 1
        cause = f"byte 0x{data[error.start]:02X} is not valid {encoding.upper()}"
        raise _invalid(f"{cause}; save the file as UTF-8", source, f"line {line}") from None
    # Files that were joined keep their marks, at the starts of lines.
    return _with_newlines(text).lstrip("\ufeff").replace("\n\ufeff", "\n")


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero half of its first character, which is ASCII.
    if data[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if data[:1] == b"\0" else "utf-8"


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _parse(data: bytes, source: str) -> list[Any]:
    text = decode_text(data, source)
    try:
        documents = _parse_either(text) if _OPENS_LIKE_JSON.match(text) else parse_yaml(text)
    except DecodeError as error:
        raise _invalid(str(error), source, error.place) from None
    return [document for document in documents if document is not None]


def _parse_either(text: str) -> list[Any]:
    """JSON, or else the YAML that resembles it: with comments, trailing commas or `---`."""
    try:
        return parse_json(text)
    except NotJsonError as json_error:
        try:
            return parse_yaml(text)
        except DecodeError as yaml_error:
            raise (yaml_error if "\n---" in text else json_error) from None


def _objects_in(value: Any, source: str, levels: int = 3) -> Iterator[tuple[Any, str]]:
    implied: Json = {}
    if levels and isinstance(value, list):
        items = value
    elif levels and _is_list_object(value):
        items = value["items"] or []
        # An API server leaves the kind out of a typed list's items.
        if kind := value["kind"].removesuffix("List"):
            implied = {"apiVersion": value.get("apiVersion"), "kind": kind}
    else:
        yield value, source
        return
    for number, item in enumerate(items, start=1):
        whole = implied | item if isinstance(item, dict) else item
        yield from _objects_in(whole, f"{source}, item {number}", levels - 1)


def _is_list_object(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("kind"), str)
        and value["kind"].endswith("List")
        and isinstance(value.get("items", False), list | None)
    )


def _manifest(value: Any, source: str) -> Manifest:
    _check_bounds(value, source)
    if not isinstance(value, dict):
        found = shorten(repr(value), 40)
        raise _invalid(f"must be an object with apiVersion, kind and metadata, not {found}", source)
    return Manifest(value, source)


def _check_bounds(value: Any, source: str) -> None:
    try:
        check_bounds(value)
    except DecodeError as error:
        raise _invalid(str(error), source) from None


def _invalid(message: str, source: str, place: str = "") -> InvalidError:
    return InvalidError([Problem("", message, ", ".join(filter(None, (source, place))))])
