"""Naming what is wrong with labels before hours are spent on them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import Refusal
from ..review.outline import CONTRASTS, RAYS
from .cases import Case, Lesion
from .scenes import Scene

RAS = np.array([-1, -1, 1])
STANDS_OUT = 0.1  # where the window spans 2


def check_splits(cases: Iterable[Case]) -> None:
    splits: dict[str, dict[str, str]] = defaultdict(dict)
    for case in cases:
        splits[case.patient][case.split] = case.id
    for found in splits.values():
        if len(found) > 1:
            places = " and ".join(f"{id} is in {split}" for split, id in found.items())
            raise Refusal(f"one patient is in two splits: {places}")


def check_lesions(scenes: Sequence[Scene], organ: str) -> None:
    marked = [
        (scene, lesion)
        for scene in scenes
        for lesion in scene.case.lesions
        if scene.scale == 1 and lesion.label > 0
    ]
    as_given, flipped = (
        sum(_stands_out(scene, lesion, signs, organ) for scene, lesion in marked)
        for signs in (1, RAS)
    )
    if flipped > 2 * as_given and flipped >= max(2, len(marked) / 2):
        raise Refusal(
            f"the labels look like RAS, not LPS: {as_given} of {len(marked)} lie on a lesion, "
            f"and {flipped} do with x and y negated"
        )
    for scene, lesion in marked:
        if not _inside(scene, lesion.centre):
            hint = "; negating x and y (RAS to LPS) brings it in" * _inside(
                scene, lesion.centre * RAS
            )
            place = ", ".join(f"{value:.1f}" for value in lesion.centre)
            raise Refusal(f"{scene.case.id}: the lesion at {place} lies outside the scan{hint}")


def _inside(scene: Scene, point: np.ndarray) -> bool:
    index = scene.native.to_index(point)
    return bool(np.all((index >= -1) & (index <= scene.native_shape)))


def _stands_out(scene: Scene, lesion: Lesion, signs: np.ndarray | int, organ: str) -> bool:
    ring = RAYS[::2, ::4].reshape(-1, 3) * (lesion.diameter_mm / 2 + 3)
    grid = scene.grid
    index = (
        grid.frame.to_index(lesion.centre * signs + np.vstack([np.zeros(3), ring]))
        .round()
        .astype(int)
    )
    if np.any(index[0] < 0) or np.any(index[0] >= grid.values.shape):
        return False
    values = grid.values.numpy()[tuple(np.clip(index, 0, np.array(grid.values.shape) - 1).T)]
    contrast, sign = values[0] - np.median(values[1:]), CONTRASTS[organ].sign
    return bool((sign * contrast if sign else abs(contrast)) > STANDS_OUT)
