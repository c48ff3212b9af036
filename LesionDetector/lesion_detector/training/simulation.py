"""Simulated microbleeds and their mimics, as factors by which a scan's voxels are multiplied.

A factor fades to 1 away from the lesion, and mimics go in by the same operation, so no seam
tells the two apart.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ..cascade.config import CascadeConfig
from ..imaging.resample import resample
from ..imaging.volume import Volume
from .sampling import Inserted
from .scenes import Scene

FAINTEST = 0.8  # a spot must take the signal below this share, or no reader would mark it
PLAIN = 0.55  # below this share every reader would
LARGEST_MM = 10.0
VESSEL_REACH_MM = 15.0
MIMIC_SHARE = 0.25
FLUID = 0.22  # where the brain's level is 0 and twice that is 1
BANK_SIZE = 400


@dataclass(frozen=True)
class Simulated:
    factor: np.ndarray  # on the scan's voxels
    centre: np.ndarray  # index into `factor`
    diameter_mm: float  # 0 for a mimic


def microbleed(spacing: np.ndarray, rng: np.random.Generator) -> Simulated:
    """A magnetised sphere. Its dipole field dephases each voxel around it: the blooming."""
    while True:
        factor, centre = _dipole(spacing, rng)
        dark = np.sum(factor < (1 + factor.min()) / 2) * spacing.prod()
        diameter_mm = max(2.0, float(np.cbrt(6 * dark / np.pi)))
        if factor.min() < FAINTEST and diameter_mm <= LARGEST_MM:
            return Simulated(factor, centre, diameter_mm)


def _dipole(spacing: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    radius = np.exp(rng.uniform(np.log(0.4), np.log(3.0)))
    phase = rng.uniform(1, 12)  # radians at the equator: susceptibility x field x echo time
    axis = Rotation.from_rotvec(rng.normal(0, 0.2, 3)).apply([1, 0, 0])
    stretch, core = np.exp(rng.normal(0, 0.12, 3)), rng.uniform(0, 0.4)

    def signal(points: np.ndarray) -> np.ndarray:
        points = points * stretch
        distance = np.maximum(np.linalg.norm(points, axis=-1), 1e-3)
        field = (radius / distance) ** 3 * (3 * (points @ axis / distance) ** 2 - 1)
        return np.where(distance < radius, core, np.exp(1j * phase * field))

    return _imaged(signal, spacing, 3.2 * radius + 1.5, min(0.6, radius / 1.6), rng)


def vessel(spacing: np.ndarray, rng: np.random.Generator) -> Simulated:
    """A curved vein or, wider and blacker, a flow void. Many cross the slices, so look round."""
    void = rng.random() < 0.3
    radius = rng.uniform(0.7, 1.6) if void else rng.uniform(0.35, 1.0)
    depth = rng.uniform(0.7, 1.0) if void else rng.uniform(0.35, 0.95)
    along = rng.normal(size=3) * (2.5, 1, 1)
    along /= np.linalg.norm(along)
    bend, beads = np.cross(along, rng.normal(0, 0.03, 3)), rng.uniform(0.2, 0.6)

    def signal(points: np.ndarray) -> np.ndarray:
        run = (points @ along)[..., None]
        distance = np.linalg.norm(points - run * along - run**2 * bend, axis=-1)
        calibre = radius * (0.85 + 0.15 * np.cos(beads * run[..., 0]))
        fade = np.clip((VESSEL_REACH_MM - np.abs(points).max(-1)) / 3, 0, 1)
        return 1 - depth * fade * np.exp(-((distance / calibre) ** 2))

    return Simulated(*_imaged(signal, spacing, VESSEL_REACH_MM, 0.7, rng), 0)


def calcium(spacing: np.ndarray, rng: np.random.Generator) -> Simulated:
    """A ragged plaque or streak. A round grain is left out: in magnitude it is a microbleed."""
    turn = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    sizes = np.array([rng.uniform(5, 8), rng.uniform(1.5, 6), rng.uniform(0.8, 2)])
    waves, depth = rng.normal(0, 0.8, (3, 6)), rng.uniform(0.3, 0.8)

    def signal(points: np.ndarray) -> np.ndarray:
        envelope = np.exp(-(np.linalg.norm(points @ turn / sizes, axis=-1) ** 4))
        return 1 - depth * envelope * (0.75 + np.cos(points @ waves).mean(-1) / 4)

    return Simulated(*_imaged(signal, spacing, 12, 0.7, rng), 0)


def mimic(spacing: np.ndarray, rng: np.random.Generator) -> Simulated:
    return calcium(spacing, rng) if rng.random() < 0.2 else vessel(spacing, rng)


def _imaged(
    signal: Callable[[np.ndarray], np.ndarray],
    spacing: np.ndarray,
    reach_mm: float,
    step_mm: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The magnitude of the complex signal averaged over each voxel, as a scanner records it."""
    half = np.ceil(reach_mm / spacing).astype(int)
    fine = np.ceil(spacing / step_mm).astype(int)
    centre = half + rng.uniform(-0.5, 0.5, 3)
    axes = [
        (((np.arange((2 * h + 1) * n) + 0.5) / n - 0.5 - at) * step).astype(np.float32)
        for h, n, at, step in zip(half, fine, centre, spacing, strict=True)
    ]
    values = signal(np.stack(np.meshgrid(*axes, indexing="ij"), -1))
    voxels = values.reshape(np.column_stack([2 * half + 1, fine]).ravel()).mean((1, 3, 5))
    # Scanners interpolate in plane, so the true resolution is coarser than the pixels.
    blur = np.array([0, 1, 1]) * rng.uniform(0.15, 0.5) / spacing
    return ndimage.gaussian_filter(np.abs(voxels), blur).astype(np.float32), centre


def multiply_into(values: np.ndarray, factor: np.ndarray, start: np.ndarray) -> None:
    low, high = np.maximum(start, 0), np.minimum(start + factor.shape, values.shape)
    values[tuple(map(slice, low, high))] *= factor[tuple(map(slice, low - start, high - start))]


class MicrobleedInserter:
    """Simulates at each host scan's own resolution, and resamples as a real scan would be."""

    def __init__(self, config: CascadeConfig):
        self.config = config
        self._bank = functools.cache(self._simulate)

    def __call__(self, cube: np.ndarray, scene: Scene, rng: np.random.Generator) -> Inserted | None:
        middle = (np.array(cube.shape) - 1) / 2
        k, j, i = middle.astype(int)
        site = cube[k : k + 2, j - 2 : j + 4, i - 2 : i + 4]
        if site.min() < -0.5:  # parenchyma lies near 0
            return None
        spacing = tuple(scene.native.spacing.round(1).tolist())
        simulated = self._bank(spacing, int(rng.integers(BANK_SIZE)))
        # A spot that fluid surrounds is a vessel, or calcium in the pineal gland or a plexus.
        fluid = np.mean(cube[k : k + 2, j - 4 : j + 6, i - 4 : i + 6] > FLUID)
        if fluid > 0.4 or not simulated.diameter_mm:
            label = 0.0
        else:
            label = np.interp(simulated.factor.min(), [PLAIN, FAINTEST], [1, 0.6]) * (1 - fluid)
        start = np.round(middle - simulated.centre).astype(int)
        cube += 1
        multiply_into(cube, simulated.factor, start)
        cube -= 1
        offset_mm = (start + simulated.centre - middle) * self.config.spacing
        return label, offset_mm, max(simulated.diameter_mm, 1)

    def _simulate(self, spacing: tuple[float, ...], number: int) -> Simulated:
        make = mimic if number < MIMIC_SHARE * BANK_SIZE else microbleed
        made = make(np.array(spacing), np.random.default_rng([number, round(100 * sum(spacing))]))
        volume = Volume(made.factor, np.diag([*spacing[::-1], 1]))
        factor, frame = resample(volume, self.config.spacing, (0, 1))
        centre = frame.to_index(volume.frame.to_patient(made.centre))
        return Simulated(factor.numpy(), centre, made.diameter_mm)
