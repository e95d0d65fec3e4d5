"""CSV files, as programs and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from lahar.api.errors import InvalidError, Problem, shorten, unknown
from lahar.api.manifests import decode_text

_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 20
# A whole number, perhaps with the zeros after the point that a spreadsheet adds. Three of those
# could as well be thousands.
_WHOLE = re.compile(r"\+?([0-9]{1,18})(?:[.,]0{1,2})?")


@dataclass(frozen=True, slots=True)
class Row:
    source: str
    cells: dict[str, str]

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def whole(self, column: str, default: int | None = None) -> int:
        text = self.text(column)
        if not text and default is not None:
            return default
        if match := _WHOLE.fullmatch(text):
            return int(match[1])
        raise self.error(column, f"{shorten(text)!r} is not a whole number in plain digits")

    def error(self, column: str, message: str) -> InvalidError:
        return InvalidError([Problem(column, message, self.source)])


def read_table(
    data: bytes, source: str, required: Collection[str], optional: Collection[str]
) -> Iterator[Row]:
    """The rows below the header, which may itself come after a title. Empty rows are skipped."""
    text = decode_text(data, source)
    header_line, delimiter = _find_header(text, source, required)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    header: list[str] = []
    try:
        for cells in reader:
            where, cells = f"{source}, line {reader.line_num}", [cell.strip() for cell in cells]
            if reader.line_num == header_line:
                header = [cell.lower() for cell in cells]
                _check_header(header, where, [*required, *optional])
            elif header and any(cells):
                if any(cells[len(header) :]):
                    message = f"has {len(cells)} values under {len(header)} columns"
                    raise InvalidError([Problem("", message, where)])
                yield Row(where, dict(zip(header, cells, strict=False)))
    except csv.Error as error:
        raise InvalidError([Problem("", str(error), f"{source}, line {reader.line_num}")]) from None


def _find_header(text: str, source: str, required: Collection[str]) -> tuple[int, str]:
    nearest: set[str] = set(required)
    lines = io.StringIO(text, newline=None)
    for number, line in zip(range(1, _LINES_BEFORE_HEADER + 1), lines, strict=False):
        for delimiter in _DELIMITERS:
            missing = set(required) - {
                cell.strip(' "\t\n').lower() for cell in line.split(delimiter)
            }
            if not missing:
                return number, delimiter
            nearest = min(nearest, missing, key=len)
    raise InvalidError([Problem("", f"has no column {', '.join(sorted(nearest))}", source)])


def _check_header(header: list[str], where: str, known: Collection[str]) -> None:
    named = list(filter(None, header))
    problems = [unknown("column", name, known) for name in named if name not in known]
    problems += [f"has the column {name} twice" for name in known if named.count(name) > 1]
    if problems:
        raise InvalidError(Problem("", message, where) for message in problems)
