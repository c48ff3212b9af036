"""Real scans in three sizes for each model, and a timer."""

import statistics
import time

import numpy as np

from lesion_detector import Volume
from lesion_detector.imaging.scans import read_scan
from shared import BRAIN, LUNG, unpack_series

SIZES = ("small", "usual", "large")


def timed(action, repeats=1):
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def stretched(volume, shape):
    """The same anatomy in `shape` voxels."""
    step = np.array(volume.voxels.shape) / shape
    index = [(np.arange(size) * ratio).astype(int) for size, ratio in zip(shape, step, strict=True)]
    return Volume(volume.voxels[np.ix_(*index)], volume.frame.regridded(0, step).affine)


def scan_for(model, size, folder):
    """Small scans are as they were published. The others are stretched from real ones."""
    if model == "microbleed":
        if size == "small":
            return read_scan(BRAIN / "scans/valdo-309.nii.gz")
        shape = (150, 512, 512) if size == "usual" else (320, 768, 768)
        return stretched(read_scan(BRAIN / "scans/valdo-107.nii.gz"), shape)
    if size == "small":
        return read_scan(LUNG / "scans/QIN-LSC-0055.nii.gz")
    chest = read_scan(unpack_series(folder))
    if model == "lung":
        return stretched(chest, (256, 512, 512) if size == "usual" else (700, 768, 768))
    # Slices as far apart as the model's key slices: 150 of them, or head to thigh.
    slice_mm, count = 2.5 if model == "body" else 2.0, 150 if size == "usual" else 450
    voxels = stretched(chest, (count, 512, 512)).voxels
    return Volume(voxels, np.diag([*chest.frame.spacing[:0:-1], slice_mm, 1]))
