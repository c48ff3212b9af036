"""DeepLesion's DL_info.csv and its slices."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import Refusal, naming
from ..tables import read_table

SPLITS = {"1": "train", "2": "val", "3": "test"}
TYPES = ("bone", "abdomen", "mediastinum", "liver", "lung", "kidney", "soft tissue", "pelvis")
COLUMNS = (
    *("File_name", "Patient_index", "Measurement_coordinates", "Bounding_boxes"),
    *(
        "Lesion_diameters_Pixel_",
        "Coarse_lesion_type",
        "Possibly_noisy",
        "Spacing_mm_px_",
        "Train_Val_Test",
    ),
)


@dataclass(frozen=True)
class Bookmark:
    """One lesion. Pixels count from 0 here, and from 1 in the table."""

    image: str
    patient: str
    split: str
    box: np.ndarray
    axes: np.ndarray  # the x, y of both ends of the long, then of the short axis
    axes_mm: np.ndarray
    pixel_mm: float
    slice_mm: float
    kind: str

    @property
    def groups(self) -> dict[str, str]:
        """The paper's three breakdowns."""
        size = self.axes_mm.mean()
        return {
            "type": self.kind,
            "size": "under 10 mm" if size < 10 else "10 to 30 mm" if size <= 30 else "over 30 mm",
            "slice interval": "under 2.5 mm" if self.slice_mm < 2.5 else "2.5 mm or more",
        }


def read_bookmarks(path: Path) -> list[Bookmark]:
    """Every row that is not flagged as noisy."""
    table, bookmarks = read_table(path, COLUMNS), []
    for line, row in zip(table.lines, table.rows(), strict=True):
        try:
            axes, box, diameters, (kind,), (noisy,), (pixel_mm, _, slice_mm) = (
                np.array(row[name].split(","), float) for name in COLUMNS[2:8]
            )
            bookmark = Bookmark(
                image=row["File_name"],
                patient=f"DeepLesion-{int(row['Patient_index'])}",
                split=SPLITS[row["Train_Val_Test"]],
                box=box.reshape(4) - 1,
                axes=axes.reshape(4, 2) - 1,
                axes_mm=diameters * pixel_mm,
                pixel_mm=pixel_mm,
                slice_mm=slice_mm,
                kind=TYPES[int(kind) - 1] if kind > 0 else "unknown",
            )
        except (IndexError, KeyError, ValueError) as error:
            raise Refusal(f"{path}: line {line} is not a row of DeepLesion's table") from error
        if not noisy:
            bookmarks.append(bookmark)
    return bookmarks


def read_hu(file: Path) -> np.ndarray:
    with naming(file), Image.open(file) as image:
        if image.mode.startswith("I"):
            return (np.asarray(image, np.int32) - 32768).astype(np.int16)
        return np.asarray(image.convert("L"), np.int16)  # HU clipped to 0..255
