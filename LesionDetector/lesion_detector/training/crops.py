"""Key slices, from DeepLesion or from whole labelled scans, as the context network's batches."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from ..context.config import ContextConfig
from ..context.slices import around, normalised
from .blobs import insert_blob
from .recipe import ContextRecipe
from .scenes import Scene

CIRCLE = np.column_stack([it(np.arange(16) * np.pi / 8) for it in (np.cos, np.sin)])
PLAIN_SECTION = 0.7  # a slice that cuts less of a lesion's diameter is not held to find it
BACKGROUND_SLICES = 8  # of each scan
BACKGROUND_WEIGHT = 0.15


@dataclass(frozen=True)
class KeySlice:
    """Points are x, y in its own pixels. A lesion is the points that its box must hold."""

    patient: str
    read: Callable[[], torch.Tensor]  # the stack around it, in HU
    pixel_mm: float
    margin_mm: float  # from a lesion to its box
    foci: np.ndarray  # every crop holds one of these
    lesions: list[np.ndarray]
    ignored: list[np.ndarray] = field(default_factory=list)
    weight: float = 1.0


class Batch(NamedTuple):
    stacks: torch.Tensor
    truth: list[torch.Tensor]
    ignored: list[torch.Tensor]


def key_slices_of(scene: Scene, config: ContextConfig) -> Iterator[KeySlice]:
    """The slices through each lesion and each rejected mark, and a few others."""
    case, frame, values = scene.case, scene.grid.frame, scene.grid.values
    low, high = config.window
    marks = [it.centre for it in case.lesions if it.label] + case.rejected
    middles = np.tile(np.divide(values.shape, 2), (BACKGROUND_SLICES, 1))
    middles[:, 0] = np.linspace(0, len(values) - 1, BACKGROUND_SLICES)

    def read(key: int) -> torch.Tensor:
        return (around(values, key, config.slices).float() + 1) * (high - low) / 2 + low

    for number, focus in enumerate([*map(frame.to_index, marks), *middles]):
        key = int(np.clip(round(focus[0]), 0, len(values) - 1))
        lesions: list[np.ndarray] = []
        ignored: list[np.ndarray] = []
        for lesion in case.lesions:
            centre, radius = frame.to_index(lesion.centre), lesion.diameter_mm / 2
            gap = max(0, abs(centre[0] - key) - 0.5) * frame.spacing[0]
            if gap < radius:
                section = np.sqrt(radius**2 - gap**2)
                plain = lesion.label and section >= PLAIN_SECTION * radius
                outline = centre[:0:-1] + CIRCLE * section / frame.spacing[1]
                (lesions if plain else ignored).append(outline)
        yield KeySlice(
            *(case.patient, functools.partial(read, key), frame.spacing[1], config.box_margin_mm),
            *(focus[None, :0:-1], lesions, ignored),
            weight=1.0 if number < len(marks) else BACKGROUND_WEIGHT,
        )


class CropSampler:
    """Turned, scaled and mirrored crops. Boxes are drawn anew around the turned lesions."""

    def __init__(self, slices: Sequence[KeySlice], recipe: ContextRecipe):
        self.slices, self.config, self.crops = slices, recipe.context, recipe.crops
        self.batch = recipe.schedule.batch
        # One lesion recurs over a patient's studies, so much-scanned patients are drawn less.
        patients = [it.patient for it in slices]
        _, which, counts = np.unique(patients, return_inverse=True, return_counts=True)
        weights = counts[which] ** -0.5 * [it.weight for it in slices]
        self.weights = weights / weights.sum()

    def __call__(self, rng: np.random.Generator) -> Batch:
        chosen = rng.choice(len(self.slices), self.batch, p=self.weights)
        stacks, *boxes = zip(*(self._crop(self.slices[it], rng) for it in chosen), strict=True)
        return Batch(normalised(torch.stack(stacks), self.config), *map(list, boxes))

    def _crop(self, key: KeySlice, rng: np.random.Generator) -> tuple[torch.Tensor, ...]:
        config, crops, side = self.config, self.crops, self.crops.pixels
        low, high = config.window
        stack = key.read().clamp_(low, high)
        extent = np.array(stack.shape[:0:-1])
        angle = np.radians(rng.uniform(-1, 1) * crops.turn_degrees)
        step = config.pixel_mm / key.pixel_mm / np.exp(rng.uniform(*np.log(crops.zoom)))
        pull = step * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        pull = pull @ (np.eye(2) + rng.normal(0, crops.skew, (2, 2)))
        pull[:, 0] *= -1 if rng.random() < crops.mirror_share else 1
        # Crops lean towards the middle of the slice, where the body is.
        focus, reach = rng.choice(key.foci), side * rng.uniform(0.15, 0.42)
        wanted = np.linalg.solve(pull, extent * rng.normal(0.5, 0.13, 2) - focus)
        middle = focus + pull @ np.clip(wanted, -reach, reach)
        theta = np.column_stack([pull * side, 2 * middle + 1 - extent]) / extent[:, None]
        grid = functional.affine_grid(torch.tensor(theta[None]).float(), [1, 1, side, side], False)
        crop = functional.grid_sample(stack[None] - low, grid, align_corners=False)[0] + low

        def boxes(outlines: list[np.ndarray]) -> np.ndarray:
            moved = (np.linalg.solve(pull, (it - middle).T).T + side / 2 for it in outlines)
            inside = (it for it in moved if np.all(np.abs(it.mean(0) - side / 2) < side / 2))
            return np.reshape([[*it.min(0), *it.max(0)] for it in inside], (-1, 4))

        truth, ignored = boxes(key.lesions), boxes(key.ignored)
        if rng.random() < crops.inserted_share:
            spacing = config.slice_mm, config.pixel_mm
            blob = insert_blob(crop.numpy(), spacing, np.vstack([truth, ignored]), rng)
            truth = truth if blob is None else np.vstack([truth, blob])

        gain, bias, noise = rng.normal(0, crops.contrast, 3)
        grain = torch.from_numpy(rng.standard_normal(tuple(crop.shape), np.float32))
        crop = crop.clamp_(low, high) - low
        crop = crop * (1 + gain) + (crop > 0) * (high - low) * (bias / 4 + noise / 5 * grain)
        margin = key.margin_mm / config.pixel_mm * np.array([-1, -1, 1, 1])
        return crop + low, *(
            torch.tensor(np.clip(it + margin, 0, side)).float() for it in (truth, ignored)
        )
