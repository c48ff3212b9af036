"""A page of the missed lesions and the most probable false marks."""

from __future__ import annotations

import base64
import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from html import escape
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..errors import Refusal
from ..files import write_bytes
from ..imaging.intensity import likely_organ
from ..imaging.scans import Scan, find_scans
from ..review.entry import Entry
from ..review.exports.page import document, three_planes
from ..review.pictures import CT_WINDOWS, display_window
from .boxes import hitting
from .deeplesion import read_hu
from .matching import false_rows
from .submission import Run

MOST = 50  # of each kind
MARK_MM = 8.0  # a table of findings need not give sizes
Item = tuple[float, str, np.ndarray]  # score, scan or image, and a sphere or a box
Painter = Callable[[np.ndarray], str]


def write_gallery(run: Run, threshold: float, images: Path, path: Path) -> None:
    missed = [
        (max(score, 0), name, lesion)
        for name, (_, truth, _), hits in zip(run.names, run.tables, run.hits, strict=True)
        for lesion, score in zip(truth, hits, strict=True)
        if score < threshold
    ]
    false = [it for it in _false_marks(run) if it[0] >= threshold]
    kinds = {
        f"Missed ({len(missed)})": sorted(missed, key=lambda it: it[0])[:MOST],
        f"False positives ({len(false)})": sorted(false, key=lambda it: -it[0])[:MOST],
    }
    by_name, sections = defaultdict(list), {}
    for heading, items in kinds.items():
        for rank, (score, name, place) in enumerate(items):
            by_name[name].append((heading, rank, score, place))
    sources = _sources(images, run.unit)
    for name, listed in by_name.items():
        if name not in sources:
            raise Refusal(f"{images}: {run.unit} '{name}' is not there")
        source = sources[name]
        paint = _spheres_in(source) if isinstance(source, Scan) else _boxes_in(source)
        for heading, rank, score, place in listed:
            at = ", ".join(f"{it:.1f}" for it in (place[:3] if run.unit == "scan" else place))
            where = f"LPS {at} mm" if run.unit == "scan" else f"Box {at}"
            text = f"<p>{escape(name)}</p><p>{where}</p><p>Probability {score:.3f}</p>"
            sections[heading, rank] = f"<section>{paint(place)}<div>{text}</div></section>"
    body = "".join(
        f"<h2>{heading}</h2>" + "".join(sections[heading, rank] for rank in range(len(items)))
        for heading, items in kinds.items()
    )
    write_bytes(path, document(f"Errors at a threshold of {threshold:g}", body))


def _false_marks(run: Run) -> Iterator[Item]:
    for name, (marks, truth, ignored) in zip(run.names, run.tables, strict=True):
        if run.unit == "scan":
            false = false_rows(marks, truth, ignored)
            yield from ((it[3], name, np.append(it[:3], MARK_MM)) for it in false)
        else:
            false = marks[~hitting(marks, truth, run.criterion).any(1)]
            yield from ((it[4], name, it[:4]) for it in false)


def _sources(folder: Path, unit: str) -> dict[str, Scan | Path]:
    if unit == "scan":
        return {it.id: it for it in find_scans([folder])}
    # Images_png keeps 000062_01_01_062.png as 000062_01_01/062.png.
    files = folder.rglob("*.png")
    return {name: it for it in files for name in (it.name, f"{it.parent.name}_{it.name}")}


def _spheres_in(scan: Scan) -> Painter:
    volume = scan.read()
    window = display_window(volume, likely_organ(volume) or "brain")
    return lambda it: three_planes(volume, Entry("", tuple(it[:3]), it[3]), window)


def _boxes_in(file: Path) -> Painter:
    hu = read_hu(file)

    def paint(box: np.ndarray) -> str:
        left, top, right, bottom = np.maximum(box, 0).astype(int)
        aerated = np.sum(hu[top:bottom, left:right] < -500) > 0.2 * (bottom - top) * (right - left)
        grey = np.interp(hu, CT_WINDOWS["lung" if aerated else "body"], (0, 255))
        image, png = Image.fromarray(grey.astype(np.uint8)).convert("RGB"), io.BytesIO()
        ImageDraw.Draw(image).rectangle(
            np.sort(box.reshape(2, 2), 0).ravel().tolist(), None, "gold"
        )
        image.save(png, "PNG")
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        return f'<img alt="slice" style="width:384px;height:auto" src="{source}">'

    return paint
