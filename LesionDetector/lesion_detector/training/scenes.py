"""Training cases on the model's grid. Those read from files are prepared once, into a cache."""

from __future__ import annotations

import functools
import hashlib
import math
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from rich.progress import track

from ..cascade.config import CascadeConfig
from ..cascade.grid import Grid, prepare
from ..context.config import ContextConfig
from ..context.slices import resample_slices
from ..errors import naming
from ..files import replacing, stamps, write_bytes
from ..imaging.frame import Frame
from ..imaging.intensity import check_hounsfield
from ..imaging.region import Region
from ..imaging.volume import Volume
from .cases import Case, distance_to_lesions

CLEARANCE_MM = 3.5  # background lies at least this far outside anything marked
EDGE_VOXELS = 4  # nearer than this to the edge of a cube, a patch is mostly mirror image
MAX_THREADS = 8  # each holds a whole scan
Config = CascadeConfig | ContextConfig


@dataclass(frozen=True)
class Scene:
    """A case at one of the detector's scales."""

    case: Case
    native: Frame  # the scan's own, with its shape
    native_shape: np.ndarray
    grid: Grid

    @property
    def scale(self) -> int:
        return self.grid.scale

    def is_background(self, points: np.ndarray) -> np.ndarray:
        clear = distance_to_lesions(points, self.case.lesions) > CLEARANCE_MM * self.scale
        index, shape = self.grid.frame.to_index(points), np.array(self.grid.values.shape)
        edge = np.minimum(EDGE_VOXELS, (shape - 1) // 4)
        return clear & np.all((index >= edge) & (index <= shape - 1 - edge), axis=1)


def make_scenes(cases: Iterable[Case], config: Config, cache: Path | None = None) -> list[Scene]:
    cases, console = list(cases), Console(stderr=True)
    with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as pool:
        try:
            made = pool.map(functools.partial(_prepared, config=config, cache=cache), cases)
            shown = track(
                made, "Preparing", len(cases), console=console, disable=not console.is_terminal
            )
            prepared = list(shown)
        finally:
            pool.shutdown(cancel_futures=True)
    # Mapped only now: small lasting objects among whole scans would pin the freed memory.
    return [
        scene
        for case, it in zip(cases, prepared, strict=True)
        for scene in (_cached(case, config, it) if isinstance(it, Path) else it)
    ]


def _scales(case: Case, config: Config) -> list[int]:
    if case.whole and isinstance(config, CascadeConfig):
        return [level.scale for level in config.levels]
    return [1]


def _grid(volume: Volume, config: Config, whole: bool) -> Grid:
    if isinstance(config, CascadeConfig):
        return prepare(volume, config, masked=whole)
    check_hounsfield(volume)
    (values, frame), (low, high) = resample_slices(volume, config), config.window
    return Grid(values.sub_((low + high) / 2).mul_(2 / (high - low)), frame, None)


def _grid_settings(config: Config) -> tuple:
    """All that `_grid` depends on, so that other changes to a recipe keep the cache."""
    if isinstance(config, CascadeConfig):
        return config.organ, config.spacing_mm, config.window, config.normalisation, config.reach_mm
    return config.window, config.pixel_mm, config.slice_mm, config.longest_side, config.slices


def _prepared(case: Case, config: Config, cache: Path | None) -> list[Scene] | Path:
    """The scenes themselves, or the folder in the cache that holds them."""
    scales = _scales(case, config)
    with naming(case.id):
        if isinstance(case.scan, Volume) or cache is None:
            volume = case.volume
            grid, shape = _grid(volume, config, case.whole), np.array(volume.voxels.shape)
            return [Scene(case, volume.frame, shape, grid.coarsened(it)) for it in scales]
        key = repr((_grid_settings(config), scales, stamps(case.scan.files)))
        folder = cache / hashlib.sha256(key.encode()).hexdigest()[:24]
        if not (folder / "frames.npz").exists():
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            _store(case.volume, config, scales, folder)
    return folder


def _cached(case: Case, config: Config, folder: Path) -> list[Scene]:
    region = None
    if isinstance(config, CascadeConfig):
        distance, frame = _mapped(folder, "region", torch.float32)
        region = Region(distance.numpy(), frame)
    grids = (
        Grid(*_mapped(folder, str(it), torch.float16), region, it) for it in _scales(case, config)
    )
    with np.load(folder / "frames.npz") as frames:
        return [Scene(case, Frame(frames["native"]), frames["shape"], it) for it in grids]


def _store(volume: Volume, config: Config, scales: list[int], folder: Path) -> None:
    grid = _grid(volume, config, whole=True)
    folder.mkdir(exist_ok=True)
    grids = {str(scale): grid.coarsened(scale) for scale in scales}
    parts = {name: (it.values.half().numpy(), it.frame) for name, it in grids.items()}
    if grid.region:
        parts["region"] = grid.region.distance.astype(np.float32), grid.region.frame
    frames: dict = {"native": volume.affine, "shape": volume.voxels.shape}
    for name, (array, frame) in parts.items():
        write_bytes(folder / f"{name}.raw", array.tobytes())
        frames |= {name: frame.affine, f"{name} shape": array.shape}
    # Written last, since it marks the rest as whole.
    with replacing(folder / "frames.npz") as partial, partial.open("wb") as file:
        np.savez(file, **frames)


def _mapped(folder: Path, name: str, dtype: torch.dtype) -> tuple[torch.Tensor, Frame]:
    """Unlike NumPy's, torch's mappings hold no file open, so there can be thousands."""
    with np.load(folder / "frames.npz") as frames:
        shape, frame = frames[f"{name} shape"].tolist(), Frame(frames[name])
    return torch.from_file(str(folder / f"{name}.raw"), False, math.prod(shape), dtype=dtype).view(
        shape
    ), frame
