"""Turning cubes into training patches: new poses, slice thicknesses, kernels and noise.

Depth is resampled by a matrix product. It is then kept as the last axis, so that resampling in
plane moves whole columns: on a CPU, many times faster than one 3D resampling.
"""

from __future__ import annotations

import numpy as np
import torch
from torch.nn import functional

from .recipe import Augmentation


class Augmenter:
    def __init__(self, settings: Augmentation, patch: np.ndarray, spacing: np.ndarray):
        self.settings, self.patch, self.spacing = settings, patch, spacing
        # Wide enough for most poses; the corners of the rest are mirrored.
        self.cube = (patch * 1.4 / 2).round().astype(int) * 2 + patch % 2
        self._blurs = [_blur(size) for size in patch]
        generator = torch.Generator().manual_seed(0)
        self._noise = torch.randn(256, *patch[[1, 2, 0]].tolist(), generator=generator)

    def __call__(
        self,
        cubes: torch.Tensor,
        offsets_mm: np.ndarray,
        shifts_mm: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[torch.Tensor, np.ndarray]:
        """Patches in which the point `offsets_mm` from each cube's middle is at `shifts_mm`.

        Also returns how much each was enlarged.
        """
        count = len(cubes)
        least, most = np.log(self.settings.zoom)
        zoom = np.exp(rng.uniform(least, most, (count, 1)))
        zoom = zoom * np.exp(rng.normal(0, 0.06, (count, 3)))
        pull = np.zeros((count, 3, 3))  # patch mm to cube mm
        angle = rng.uniform(0, 2 * np.pi, count)
        pull[:, 0, 0] = 1
        pull[:, 1, 1], pull[:, 1, 2] = np.cos(angle), -np.sin(angle)
        pull[:, 2, 1], pull[:, 2, 2] = np.sin(angle), np.cos(angle)
        pull *= (rng.choice([-1, 1], (count, 3)) / zoom)[:, None]
        middle = offsets_mm - np.einsum("nab,nb->na", pull, shifts_mm)
        z, y, x = (
            (np.arange(size) - (size - 1) / 2) * step
            for size, step in zip(self.patch, self.spacing, strict=True)
        )
        depths = (pull[:, 0, :1] * z + middle[:, :1]) / self.spacing[0] + (self.cube[0] - 1) / 2
        columns = cubes.flatten(2).mT @ self._slice_weights(depths, rng).mT.contiguous()
        plane = np.stack([*np.meshgrid(y, x, indexing="ij"), np.ones((len(y), len(x)))])
        to_index = np.dstack([pull[:, 1:, 1:], middle[:, 1:]]) / self.spacing[1:, None]
        to_index[..., 2] += (self.cube[1:] - 1) / 2
        points = torch.tensor(to_index).float() @ torch.tensor(plane).float().flatten(1)
        patches = self._in_plane(columns, points).view(count, len(y), len(x), len(z))
        return self._reconstruct(patches, rng).movedim(3, 1), zoom.prod(1) ** (1 / 3)

    def _in_plane(self, columns: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
        """Bilinear samples of [cube, y * x, z] at [cube, y or x, point], mirrored at the edges."""
        height, width = self.cube[1:].tolist()
        last = torch.tensor([[height - 1], [width - 1]])
        points = (last - (last - points.abs()).abs()).abs()
        below = torch.minimum(points.int(), last.int() - 1)
        down, right = (points - below).unbind(1)
        first = torch.arange(len(columns), dtype=torch.int32)[:, None] * (height * width)
        first = first + below[:, 0] * width + below[:, 1]
        both = down * right
        taps = torch.stack([first, first + 1, first + width, first + width + 1], -1)
        weights = torch.stack([1 - down - right + both, right - both, down - both, both], -1)
        return functional.embedding_bag(
            taps.view(-1, 4),
            columns.flatten(0, 1),
            mode="sum",
            per_sample_weights=weights.view(-1, 4),
        )

    def _slice_weights(self, depths: np.ndarray, rng: np.random.Generator) -> torch.Tensor:
        """For each patch, the matrix that samples `depths`, some through a thick-slice scan."""
        size = int(self.cube[0])
        weights = _linear(depths, size)
        for index in np.flatnonzero(rng.random(len(depths)) < self.settings.thick_share):
            thickness = rng.uniform(*self.settings.slice_mm) / self.spacing[0]
            middles = np.arange(-rng.uniform(0, thickness), size + thickness, thickness)
            profile = np.exp(-2.77 * ((np.arange(size) - middles[:, None]) / thickness) ** 2)
            profile /= profile.sum(1, keepdims=True)
            weights[index] = (
                _linear((depths[index] - middles[0]) / thickness, len(middles)) @ profile
            )
        return torch.from_numpy(weights)

    def _reconstruct(self, patches: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        """Noise, then a softer or sharper kernel, which colours it; then a change of contrast."""
        count = len(patches)

        def each(values: np.ndarray) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.float32).view(count, 1, 1, 1)

        levels = self.settings.noise * rng.random(count) ** 3
        chosen = rng.integers(len(self._noise), size=count)
        for patch, noise, level in zip(patches, chosen.tolist(), levels.tolist(), strict=True):
            patch.add_(self._noise[noise], alpha=level)
        low, high = self.settings.sharpen
        sharpen = rng.triangular(low, (low + high) / 4, high, count)
        gain, bias = rng.normal(0, self.settings.contrast, (2, count))
        # One product does the second blur, the unsharp mask and the gain.
        along_y = -each(sharpen * (1 + gain))[:, 0] * self._blurs[1]
        rows = patches.flatten(0, 1)
        blurred = torch.bmm(self._blurs[2].expand(len(rows), -1, -1), rows).view_as(patches)
        patches.mul_(each((1 + sharpen) * (1 + gain))).add_(each(bias))
        patches.flatten(2).baddbmm_(along_y, blurred.flatten(2))
        return patches.clamp_(-1, 1)


def _linear(positions: np.ndarray, size: int) -> np.ndarray:
    """The weights that interpolate `size` samples, mirrored at their ends, at each position."""
    folded = (positions + 0.5) % (2 * size)
    folded = np.clip(np.minimum(folded, 2 * size - folded) - 0.5, 0, size - 1).astype(np.float32)
    return np.maximum(1 - np.abs(folded[..., None] - np.arange(size, dtype=np.float32)), 0)


def _blur(size: int) -> torch.Tensor:
    index = np.arange(size)
    return torch.from_numpy((_linear(index - 0.5, size) + _linear(index + 0.5, size)) / 2)
