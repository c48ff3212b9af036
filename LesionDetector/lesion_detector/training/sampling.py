"""Drawing batches of lesions, mined mimics and plain background."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from ..cascade.config import NetworkConfig
from ..cascade.loss import encode
from .augment import Augmenter
from .cases import Lesion
from .recipe import PatchSchedule, Recipe
from .scenes import EDGE_VOXELS, Scene

Inserted = tuple[float, np.ndarray, float]  # label, offset from the cube's middle, diameter in mm
Inserter = Callable[[np.ndarray, Scene, np.random.Generator], Inserted | None]
RANDOM_SITES = 400_000  # at most, however many scans there are


@dataclass(frozen=True)
class Sites:
    """Places to cut patches from, and how often each is drawn."""

    scenes: np.ndarray
    centres: np.ndarray  # LPS mm
    weights: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[tuple[int, np.ndarray, np.ndarray]]) -> Sites:
        scenes = np.concatenate([np.full(len(centres), scene) for scene, centres, _ in parts])
        return cls(scenes, *(np.concatenate([part[n] for part in parts]) for n in (1, 2)))

    @cached_property
    def _totals(self) -> np.ndarray:
        return np.cumsum(self.weights)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.searchsorted(self._totals, rng.random(count) * self._totals[-1:], "right")


class Sampler:
    def __init__(
        self,
        scenes: list[Scene],
        recipe: Recipe,
        network: NetworkConfig,
        schedule: PatchSchedule,
        inserter: Inserter,
    ):
        config, augmentation = recipe.cascade, recipe.augmentation
        self.scenes, self.recipe, self.config, self.schedule = scenes, recipe, config, schedule
        self.augmentation, self.inserter = augmentation, inserter
        self.patch_mm = network.shape * config.spacing
        self.augmenter = Augmenter(augmentation, network.shape, config.spacing)
        self.lesions: list[Lesion] = []
        places = [(0, np.empty((0, 3)), np.empty(0))]
        for number, scene in enumerate(scenes):
            for lesion in (it for it in scene.case.lesions if self._fits(it, scene)):
                self.lesions.append(replace(lesion, diameter_mm=lesion.diameter_mm / scene.scale))
                places.append((number, lesion.centre[None], np.array([lesion.weight])))
        self.lesion_sites = Sites.joined(places)
        rng, self._whole_scenes = np.random.default_rng(0), sum(it.case.whole for it in scenes)
        self.random_sites = Sites.joined(
            [(number, *self._scatter(scene, rng)) for number, scene in enumerate(scenes)]
        )
        self.mined_sites = self.random_sites

    def _fits(self, lesion: Lesion, scene: Scene) -> bool:
        level = next(level for level in self.config.levels if level.scale == scene.scale)
        largest = 1.2 * self.patch_mm.max() * level.scale
        return lesion.label > 0 and level.min_diameter_mm <= lesion.diameter_mm <= largest

    def _scatter(self, scene: Scene, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        grid = scene.grid
        # A coarser grid has an eighth of the voxels but gets half the sites: masses need negatives.
        litres = grid.values.numel() * self.config.spacing.prod() * grid.scale**2 / 1e6
        index = (
            rng.random((int(litres * self.recipe.random_sites_per_litre) + 1, 3))
            * grid.values.shape
        )
        points = grid.frame.to_patient(index)
        if grid.region:
            points = points[grid.region.distance_mm(points) <= self.config.reach_mm * grid.scale]
        points = points[scene.is_background(points)]
        kept = (
            points[: max(100, RANDOM_SITES // self._whole_scenes)] if scene.case.whole else points
        )
        return kept, np.full(len(kept), len(points) / max(len(kept), 1))

    def __call__(self, rng: np.random.Generator) -> tuple[torch.Tensor, ...]:
        """Patches, labels and regression targets."""
        count = self.schedule.batch
        lesion_count = round(count * self.schedule.lesion_share)
        real_count = rng.binomial(lesion_count, 1 - self.augmentation.inserted_share) * bool(
            self.lesions
        )
        random_count = rng.binomial(count - lesion_count, self.schedule.random_share)
        cubes = np.empty((count, *self.augmenter.cube), np.float32)
        offsets_mm, labels, diameters_mm = np.zeros((count, 3)), np.zeros(count), np.ones(count)

        for row, site in enumerate(self.lesion_sites.draw(real_count, rng)):
            lesion = self.lesions[site]
            labels[row], diameters_mm[row] = lesion.label, lesion.diameter_mm
            offsets_mm[row] = self._cut(cubes[row], self.lesion_sites, site, diameters_mm[row], rng)
        # A site that cannot take a lesion stays in the batch as background.
        scattered = lesion_count - real_count + random_count
        drawn = [(self.random_sites, site) for site in self.random_sites.draw(scattered, rng)]
        mined = self.mined_sites.draw(count - real_count - scattered, rng)
        drawn += [(self.mined_sites, site) for site in mined]
        to_insert = lesion_count - real_count
        for row, (sites, site) in enumerate(drawn, real_count):
            offsets_mm[row] = self._cut(cubes[row], sites, site, 0, rng)
            scene, wanted = (
                self.scenes[sites.scenes[site]],
                to_insert and sites is self.random_sites,
            )
            if wanted and (inserted := self.inserter(cubes[row], scene, rng)):
                labels[row], offsets_mm[row], diameters_mm[row] = inserted
                to_insert -= 1
        if np.ptp(self.augmenter.cube) == 0 and np.ptp(self.config.spacing) == 0:
            # The in-plane turn already swaps y with x, so depth need only swap with one of them.
            swapped = rng.random(count) < self.augmentation.swap_axes_share * 2 / 3
            for row in np.flatnonzero(swapped).tolist():
                axis = int(rng.integers(1, 3))
                cubes[row] = cubes[row].swapaxes(0, axis)
                offsets_mm[row, [0, axis]] = offsets_mm[row, [axis, 0]]

        reach_mm = np.maximum(self.schedule.shift_mm, 0.17 * diameters_mm)[:, None]
        shifts_mm = rng.uniform(-1, 1, (count, 3)) * reach_mm
        patches, zoom = self.augmenter(torch.from_numpy(cubes), offsets_mm, shifts_mm, rng)
        targets = encode(shifts_mm, diameters_mm * zoom, self.patch_mm)
        return patches[:, None], torch.tensor(labels).float(), torch.tensor(targets).float()

    def _cut(
        self,
        cube: np.ndarray,
        sites: Sites,
        site: int,
        diameter_mm: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Fill `cube` around a site; return the site's offset from its middle in mm."""
        scene = self.scenes[sites.scenes[site]]
        grid, shape = scene.grid, self.augmenter.cube
        centre, extent = grid.frame.to_index(sites.centres[site]), np.array(grid.values.shape)
        centre = centre.clip(0, extent - 1)  # a mark may lie off the organ
        start = np.round(centre - (shape - 1) / 2).astype(int)
        low, high = np.maximum(start, 0), np.minimum(start + shape, extent)
        # Background from cubes always has a mirrored edge nearby. So that this says nothing about
        # the label, lesions and whole scans are given such edges too.
        if (scene.case.whole or diameter_mm) and rng.random() < self.augmentation.mirror_share:
            nearest, along = (
                EDGE_VOXELS + diameter_mm / 2 / self.config.spacing,
                rng.random(3) - 0.5,
            )
            edge = np.copysign(nearest + np.abs(along) * shape * 0.8, along).round()
            at = (centre + edge).round().astype(int)
            low = np.where(edge < 0, np.maximum(low, at), low)
            high = np.where(edge > 0, np.minimum(high, at), high)
        inside = low - start, high - start
        # Torch converts the cache's half precision many times faster than NumPy.
        block = grid.values[tuple(map(slice, low.tolist(), high.tolist()))]
        torch.from_numpy(cube[tuple(map(slice, *inside))]).copy_(block)
        _mirror_outwards(cube, *inside)
        return (centre - start - (shape - 1) / 2) * self.config.spacing


def _mirror_outwards(cube: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """As symmetric padding of what lies from `low` to `high`, but in place."""
    for axis in (2, 1, 0):
        inside = cube[tuple(map(slice, low[:axis], high[:axis]))].swapaxes(0, axis)
        first, stop = int(low[axis]), int(high[axis])
        while first > 0 or stop < len(inside):
            before, after = min(first, stop - first), min(len(inside) - stop, stop - first)
            inside[first - before : first] = inside[first : first + before][::-1]
            inside[stop : stop + after] = inside[stop - after : stop][::-1]
            first, stop = first - before, stop + after
