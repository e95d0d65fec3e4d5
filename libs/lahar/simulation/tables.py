"""CSV files, as programs and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from fractions import Fraction

from lahar.api.errors import InvalidError, Problem, shorten, unknown
from lahar.api.manifests import decode_text

_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 20
# A whole number, perhaps with the zeros after the point that a spreadsheet adds. Three of those
# could as well be thousands.
_WHOLE = re.compile(r"\+?([0-9]{1,18})(?:[.,]0{1,2})?")
_SCIENTIFIC = re.compile(r"[0-9](?:[.,][0-9]{1,18})?[eE]\+?[01]?[0-9]")


@dataclass(frozen=True, slots=True)
class Row:
    source: str
    cells: dict[str, str]

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def filled(self, column: str) -> str:
        if text := self.text(column):
            return text
        raise self.error(column, "is empty")

    def whole(self, column: str, default: int | None = None) -> int:
        if default is not None and not self.text(column):
            return default
        text = self.filled(column)
        if match := _WHOLE.fullmatch(text):
            return int(match[1])
        if _SCIENTIFIC.fullmatch(text):
            value = Fraction(text.replace(",", "."))
            if value.denominator == 1:
                return value.numerator
        raise self.error(column, f"{shorten(text)!r} is not a whole number in plain digits")

    def error(self, column: str, message: str) -> InvalidError:
        return InvalidError([Problem(column, message, self.source)])


@dataclass(frozen=True, slots=True)
class Table:
    rows: list[Row]
    warnings: list[str]


def read_table(
    data: bytes, source: str, required: Collection[str], optional: Collection[str]
) -> Table:
    """The rows below the header, which may itself come after a title. Empty rows are skipped."""
    text = decode_text(data, source)
    header_line, delimiter = _find_header(text, source, required)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    header: list[str] = []
    table = Table([], [])
    try:
        for cells in reader:
            where, cells = f"{source}, line {reader.line_num}", [cell.strip() for cell in cells]
            if reader.line_num == header_line:
                header = list(map(_column_name, cells))
                table.warnings.extend(_check_header(header, where, [*required, *optional]))
            elif header and any(cells):
                if any(cells[len(header) :]):
                    raise _invalid(f"has {len(cells)} values under {len(header)} columns", where)
                table.rows.append(Row(where, dict(zip(header, cells, strict=False))))
    except csv.Error as error:
        raise _invalid(str(error), f"{source}, line {reader.line_num}") from None
    if not table.rows:
        raise _invalid("has no rows below its header", source)
    return table


def _find_header(text: str, source: str, required: Collection[str]) -> tuple[int, str]:
    if not text.strip():
        raise _invalid("is empty", source)
    nearest: set[str] = set(required)
    lines = io.StringIO(text, newline=None)
    for number, line in zip(range(1, _LINES_BEFORE_HEADER + 1), lines, strict=False):
        for delimiter in _DELIMITERS:
            missing = set(required) - set(map(_column_name, line.split(delimiter)))
            if not missing:
                return number, delimiter
            nearest = min(nearest, missing, key=len)
    raise _invalid(f"has no column {', '.join(sorted(nearest))}", source)


def _column_name(cell: str) -> str:
    return "_".join(cell.replace('"', " ").lower().split())


def _check_header(header: list[str], where: str, known: Collection[str]) -> list[str]:
    """A column of the user's own gets a warning; one that may be a misspelling, an error."""
    absent = [name for name in known if name not in header]
    strange = [name for name in header if name and name not in known]
    misspelled = [name for name in strange if get_close_matches(name[:100], absent, cutoff=0.75)]
    problems = [unknown("column", name, absent) for name in misspelled]
    problems += [f"has the column {name} twice" for name in known if header.count(name) > 1]
    if problems:
        raise InvalidError(Problem("", message, where) for message in problems)
    return [f"{where}: the column {shorten(name)!r} is not used" for name in strange]


def _invalid(message: str, source: str) -> InvalidError:
    return InvalidError([Problem("", message, source)])
