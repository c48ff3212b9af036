"""Scoring a table of findings against tables of truth."""

from __future__ import annotations

import bisect
import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import Refusal
from ..tables import has_columns, read_lines, read_table
from . import boxes
from .deeplesion import read_bookmarks
from .froc import RATES, Froc, froc
from .matching import match

ALIASES = {
    "seriesuid": ["id"],
    "coordX": ["x"],
    "coordY": ["y"],
    "coordZ": ["z"],
    "diameter_mm": ["diameter"],
    "image": ["File_name"],
    "score": ["probability"],
}
POINT = ("seriesuid", "coordX", "coordY", "coordZ")
BOX = ("image", "x1", "y1", "x2", "y2")
Rows = dict[str, np.ndarray]  # by scan or image
Groups = dict[str, dict[str, list[int]]]  # group -> scan -> which of its lesions


@dataclass(frozen=True)
class Run:
    """One table of findings, matched to the truth scan by scan."""

    unit: str  # "scan" for points, "image" for boxes
    rates: Sequence[float]
    names: list[str]
    patients: list[str]
    tables: list[tuple[np.ndarray, np.ndarray, np.ndarray]]  # marks, truth, ignored
    hits: list[np.ndarray]
    false: list[np.ndarray]
    groups: Groups
    criterion: str  # for boxes

    def curve(self, group: str | None = None, rates: Sequence[float] | None = None) -> Froc:
        units, hits = range(len(self.names)), self.hits
        if group:
            rows = self.groups[group]
            hits = [it[rows.get(name, [])] for name, it in zip(self.names, hits, strict=True)]
        # As in the 3DCE paper, a group's false boxes are those of its own images.
        chosen = [n for n in units if not group or self.unit == "scan" or len(hits[n])]
        false, patients = [self.false[n] for n in chosen], [self.patients[n] for n in chosen]
        return froc([hits[n] for n in chosen], false, rates or self.rates, groups=patients)

    def at(self, threshold: float) -> dict[str, float | None]:
        found, false = (np.concatenate(it) >= threshold for it in (self.hits, self.false))
        marked = found.sum() + false.sum()
        return {
            "threshold": threshold,
            "sensitivity": float(found.mean()),
            "precision": float(found.sum() / marked) if marked else None,
            "false_positives": float(false.sum() / len(self.names)),
        }


def read_runs(
    findings: Sequence[Path],
    truth: Path,
    ignore: Path | None = None,
    scans: Path | None = None,
    iobb: bool = False,
) -> list[Run]:
    """Points by LUNA16's rules, or boxes by DeepLesion's. All runs are scored on the same scans."""
    boxed = has_columns(findings[0], BOX[1:])
    if ignore if boxed else iobb:
        raise Refusal(f"{findings[0]}: --ignore is for points, and --iobb for boxes")
    tables = [
        _by_scan(it, [*BOX, "score"] if boxed else [*POINT, "probability"]) for it in findings
    ]
    marked = {name for table in tables for name in table}
    lesions, groups, patients = (
        _box_truth(truth, None if scans else marked) if boxed else _point_truth(truth)
    )
    ignored = _by_scan(ignore, [*POINT, "diameter_mm"]) if ignore else {}
    names = _scan_list(scans, {*marked, *lesions}) if scans else sorted({*marked, *lesions})
    if not any(name in lesions for name in names):
        raise Refusal(f"{truth}: it has no lesion in these scans, so sensitivity is undefined")
    groups = {name: rows for name, rows in groups.items() if rows.keys() & set(names)}
    runs, none, criterion = [], np.empty((0, 5)), "iobb" if iobb else "iou"
    for path, marks in zip(findings, tables, strict=True):
        if unknown := sorted(set(marks) - set(names)):
            raise Refusal(f"{path}: scan '{unknown[0]}' is not in {scans}")
        if marks and not scans and not marks.keys() & lesions.keys():
            raise Refusal(
                f"{path}: none of its scan ids, such as '{next(iter(marks))}', is in {truth}"
            )
        rows = [(marks.get(it, none), lesions.get(it, none), ignored.get(it, none)) for it in names]
        matched = [boxes.match_boxes(*it[:2], criterion) if boxed else match(*it) for it in rows]
        hits, false = map(list, zip(*matched, strict=True))
        unit, rates = ("image", boxes.RATES) if boxed else ("scan", RATES)
        runs.append(
            Run(
                unit,
                rates,
                names,
                [patients.get(it, it) for it in names],
                rows,
                hits,
                false,
                groups,
                criterion,
            )
        )
    return runs


def _point_truth(path: Path) -> tuple[Rows, Groups, dict[str, str]]:
    """Grouped by size, and by the columns `type` and `slice_mm` where it has them."""
    optional = [name for name in ("type", "slice_mm") if has_columns(path, [name])]
    table = read_table(path, ["seriesuid", "diameter_mm", *optional], ALIASES)
    labels = [[f"size: {_band(it, (6, 10, 30))}" for it in table.numbers("diameter_mm")[:, 0]]]
    if "type" in optional:
        labels.append([f"type: {it.lower()}" for it in table["type"]])
    if "slice_mm" in optional:
        labels.append(
            [f"slice interval: {_band(it, (2.5,))}" for it in table.numbers("slice_mm")[:, 0]]
        )
    return (
        _by_scan(path, [*POINT, "diameter_mm"]),
        _grouped(table["seriesuid"], zip(*labels, strict=True)),
        {},
    )


def _box_truth(path: Path, marked: set[str] | None) -> tuple[Rows, Groups, dict[str, str]]:
    """From DL_info.csv, the official splits that the `marked` images lie in."""
    if not has_columns(path, ["Bounding_boxes"]):
        return _by_scan(path, BOX), {}, {}
    listed = read_bookmarks(path)
    splits = {mark.split for mark in listed if marked is None or mark.image in marked}
    listed, rows = [mark for mark in listed if mark.split in splits], defaultdict(list)
    for mark in listed:
        rows[mark.image].append(mark.box)
    labels = ([f"{name}: {group}" for name, group in mark.groups.items()] for mark in listed)
    return (
        {name: np.array(own) for name, own in rows.items()},
        _grouped([mark.image for mark in listed], labels),
        {mark.image: mark.patient for mark in listed},
    )


def _grouped(names: Sequence[str], labels: Iterable[Iterable[str]]) -> Groups:
    groups: Groups = {}
    seen: Counter[str] = Counter()
    for name, own in zip(names, labels, strict=True):
        for label in own:
            groups.setdefault(label, {}).setdefault(name, []).append(seen[name])
        seen[name] += 1
    return groups


def _band(mm: float, limits: Sequence[float]) -> str:
    place = bisect.bisect_right(limits, mm)
    if place == len(limits):
        return f"{limits[-1]:g} mm or more"
    return f"{limits[place - 1] if place else 0:g} to under {limits[place]:g} mm"


def _by_scan(path: Path, columns: Sequence[str]) -> Rows:
    table = read_table(path, columns, ALIASES)
    values = table.numbers(*columns[1:])
    rows = defaultdict(list)
    for row, name in enumerate(table[columns[0]]):
        if not name:
            raise Refusal(f"{path}: line {table.lines[row]} has no {columns[0]}")
        rows[name].append(row)
    return {name: values[chosen] for name, chosen in rows.items()}


def _scan_list(path: Path, known: set[str]) -> list[str]:
    """One id a line, as LUNA16 gives it, or a table, whose `id` or `seriesuid` column may match."""
    columns = [
        name for name in ("seriesuid", "id", "image", "File_name") if has_columns(path, [name])
    ]
    lists = [read_table(path, [name])[name] for name in columns]
    if not lists:
        rows = csv.reader(re.sub(r"[;\t]", ",", line) for line in read_lines(path))
        lists.append([cells[0].strip() for cells in rows if cells])
    names = max(lists, key=lambda names: len(known.intersection(names)))
    return sorted(set(names) - {""})
