"""Where a grid of voxels lies in the patient."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Frame:
    """`affine` takes (i, j, k, 1) to LPS mm. Every other index is in array order, [k, j, i]."""

    affine: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)[::-1].copy()

    def to_patient(self, index: ArrayLike) -> np.ndarray:
        return np.asarray(index, float)[..., ::-1] @ self.affine[:3, :3].T + self.affine[:3, 3]

    def to_index(self, point: ArrayLike) -> np.ndarray:
        index = np.asarray(point, float) @ self._inverse[:3, :3].T + self._inverse[:3, 3]
        return index[..., ::-1].copy()

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.affine)

    def regridded(self, start: ArrayLike, step: ArrayLike = 1.0) -> Frame:
        """The frame whose voxel n is this one's `start + n * step`."""
        change = np.diag([*np.broadcast_to(np.asarray(step, float), 3)[::-1], 1.0])
        change[:3, 3] = np.broadcast_to(np.asarray(start, float), 3)[::-1]
        return Frame(self.affine @ change)
