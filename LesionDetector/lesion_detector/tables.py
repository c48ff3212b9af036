"""Reading tables as people save them."""

from __future__ import annotations

import csv
import gzip
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .errors import Refusal, naming

SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 20


class MissingColumn(Refusal):
    pass


@dataclass(frozen=True)
class Table:
    path: Path
    lines: list[int]
    columns: dict[str, list[str]]

    def __getitem__(self, name: str) -> list[str]:
        return self.columns[name]

    def rows(self) -> Iterator[dict[str, str]]:
        for cells in zip(*self.columns.values(), strict=True):
            yield dict(zip(self.columns, cells, strict=True))

    def numbers(self, *names: str) -> np.ndarray:
        """The named columns as a [row, column] array."""
        with naming(self.path):
            self._check_decimal_mark(names)
            return np.array([self._numbers(name) for name in names], float).T

    def _check_decimal_mark(self, names: Sequence[str]) -> None:
        """A comma is a decimal mark, unless it, or a point beside it, might separate thousands."""
        cells = [it for name in names for it in zip(self.lines, self.columns[name], strict=True)]
        commas = [(line, text) for line, text in cells if "," in text]
        if not commas:
            return
        doubtful = [it for it in cells if re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", it[1])]
        if doubtful and (any("." in text for _, text in cells) or set(commas) <= set(doubtful)):
            line, text = doubtful[0]
            raise Refusal(
                f"line {line}: '{text}' could be a decimal or thousands; "
                "save it with decimal points and no thousands separators"
            )

    def _numbers(self, name: str) -> list[float]:
        values = []
        for line, text in zip(self.lines, self.columns[name], strict=True):
            try:
                value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
            except ValueError:
                value = math.nan
            if not math.isfinite(value):
                raise Refusal(f"line {line}: {name} is '{text}', which is not a number")
            values.append(value)
        return values


def read_lines(path: Path, most: int | None = None) -> list[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            return list(itertools.islice(file, most))
    except UnicodeDecodeError as error:
        raise Refusal(f"{path}: it is not UTF-8 text; save it as CSV UTF-8") from error
    except (OSError, EOFError) as error:
        raise Refusal(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def read_table(
    path: Path, names: Sequence[str], aliases: Mapping[str, Sequence[str]] | None = None
) -> Table:
    """The named columns, whatever the separator, letter case, title rows and empty rows."""
    lines = read_lines(path)
    with naming(path):
        start, separator, width, positions = _find_header(lines, names, aliases or {})
        reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
        table = Table(path, [], {name: [] for name in names})
        try:
            for cells in reader:
                line = start + 1 + reader.line_num
                if not "".join(cells).strip():
                    continue
                if len(cells) <= max(positions) or "".join(cells[width:]).strip():
                    raise Refusal(f"line {line} has {len(cells)} cells, and the header {width}")
                if _plain(cells[0]) in ("total", "totals", "sum", "grandtotal"):
                    raise Refusal(f"line {line} is a row of totals; remove it")
                table.lines.append(line)
                for name, position in zip(names, positions, strict=True):
                    table.columns[name].append(unguarded(" ".join(cells[position].split())))
        except csv.Error as error:
            raise Refusal(f"line {start + 1 + reader.line_num}: {error}") from error
    return table


def has_columns(path: Path, names: Sequence[str]) -> bool:
    lines = read_lines(path, HEADER_SEARCH_LINES)
    try:
        with naming(path):
            _find_header(lines, names, {})
    except MissingColumn:
        return False
    return True


def _find_header(
    lines: list[str], names: Sequence[str], aliases: Mapping[str, Sequence[str]]
) -> tuple[int, str, int, list[int]]:
    missing = list(names)
    for start, line in enumerate(lines[:HEADER_SEARCH_LINES]):
        for separator in SEPARATORS:
            header = [_plain(cell) for cell in line.split(separator)]
            spellings = {
                name: [_plain(word) for word in (name, *aliases.get(name, ()))] for name in names
            }
            present = {
                name: found[0]
                for name in names
                if (found := [word for word in spellings[name] if word in header])
            }
            if len(present) == len(names):
                if doubled := [name for name in names if header.count(present[name]) > 1]:
                    raise Refusal(f"it has two columns named {doubled[0]}")
                header = [_plain(cell) for cell in next(csv.reader([line], delimiter=separator))]
                return start, separator, len(header), [header.index(present[n]) for n in names]
            missing = min(missing, [name for name in names if name not in present], key=len)
    raise MissingColumn(f"it has no column named {', '.join(missing)}")


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()


def guarded(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if re.match(r"'*\s*[=+\-@]|[\t\r]", text) else text


def unguarded(text: str) -> str:
    return text[1:] if re.match(r"'+\s*[=+\-@]", text) else text
