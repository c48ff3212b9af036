"""A scan as the stack of axial images that the context network sees."""

from __future__ import annotations

import numpy as np
import torch
from scipy import ndimage

from ..imaging.frame import Frame
from ..imaging.resample import resample
from ..imaging.volume import Volume
from .config import ContextConfig

BODY_HU = -768
MEAN, SPREAD = (
    50,
    58,
)  # the paper's mean on 0..255; ImageNet weights from torchvision expect a unit spread


def prepare_slices(
    volume: Volume, config: ContextConfig, device: torch.device | str = "cpu"
) -> tuple[torch.Tensor, Frame]:
    values, frame = resample_slices(volume, config, device)
    return normalised(values, config), frame


def resample_slices(
    volume: Volume, config: ContextConfig, device: torch.device | str = "cpu"
) -> tuple[torch.Tensor, Frame]:
    """Each slice is interpolated at its own depth; the original code reused the first's weights."""
    box = _body_box(volume)
    longest_mm = max((box[1] - box[0] + 1)[1:] * volume.frame.spacing[1:])
    pixel_mm = max(config.pixel_mm, longest_mm / config.longest_side)
    # Without context, nothing is gained from slices that were never acquired.
    slice_mm = (
        config.slice_mm if config.slices > 1 else max(config.slice_mm, volume.frame.spacing[0])
    )
    low, high = config.window
    spacing, bounds = (slice_mm, pixel_mm, pixel_mm), volume.frame.to_patient(box)
    return resample(volume, spacing, (low, high), bounds, device)


def normalised(hu: torch.Tensor, config: ContextConfig) -> torch.Tensor:
    low, high = config.window
    return hu.clamp_(low, high).sub_(low).mul_(255 / (high - low)).sub_(MEAN).div_(SPREAD)


def around(values: torch.Tensor, centre: int, count: int) -> torch.Tensor:
    """`count` slices about `centre`. One that is missing becomes the nearest present."""
    return values[np.clip(np.arange(count) + centre - count // 2, 0, len(values) - 1)]


def _body_box(volume: Volume) -> np.ndarray:
    """The body's first and last index. With one box for all, slices can share features."""
    last = np.array(volume.voxels.shape) - 1
    dense = volume.voxels[:: max(1, len(volume.voxels) // 40), ::2, ::2] > BODY_HU
    side = np.maximum(1, (7 / volume.frame.spacing[1:] / 2).round().astype(int))
    body = ndimage.minimum_filter(dense, (1, *side)).any(0)
    if not body.any():
        return np.array([(0, 0, 0), last])
    inside = np.argwhere(body) * 2
    return np.clip(
        [(0, *(inside.min(0) - 2 * side)), (last[0], *(inside.max(0) + 2 * side))], 0, last
    )
