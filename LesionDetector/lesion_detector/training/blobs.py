"""Simulated cysts and metastases, set into even tissue such as liver, kidney or marrow."""

from __future__ import annotations

import numpy as np
from scipy import ndimage, special

DIAMETERS_MM = (5.0, 40.0)
TISSUE_HU = (45, 235)
SITES_TRIED = 24
BRIGHT_SHARE = 0.15


def insert_blob(
    hu: np.ndarray, spacing: tuple[float, float], taken: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """Change a stack in place, clear of the `taken` boxes. Returns the blob's x1, y1, x2, y2."""
    slice_mm, pixel_mm = spacing
    radius = np.exp(rng.uniform(*np.log(DIAMETERS_MM))) / 2 / pixel_mm
    reach, key = int(1.6 * radius) + 4, hu[len(hu) // 2]
    if 2 * reach + 1 >= min(key.shape):
        return None
    y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    angle, distance = np.arctan2(y, x), np.hypot(y, x)
    lobes = sum(
        rng.normal(0, 0.3 / n**1.5) * np.cos(n * angle + rng.uniform(0, 7)) for n in (2, 3, 5)
    )
    outline = radius * np.exp(lobes)
    inside, around = distance < outline, distance < outline + 1.5
    for j, i in rng.integers(reach, np.array(key.shape) - reach, (SITES_TRIED, 2)):
        box = np.array([i - reach, j - reach, i + reach + 1, j + reach + 1])
        crowded = np.all((box[:2] < taken[:, 2:]) & (box[2:] > taken[:, :2]), 1).any()
        if crowded or not TISSUE_HU[0] < key[j, i] < TISSUE_HU[1]:
            continue
        site = hu[:, box[1] : box[3], box[0] : box[2]]
        smooth = ndimage.gaussian_filter(site[len(hu) // 2], 1.2)
        level = np.median(smooth[inside])
        if np.mean(np.abs(smooth[around] - level) < 0.25 * level) < 0.9 or level < TISSUE_HU[0]:
            continue
        faintest = max(14, np.std((site[len(hu) // 2] - smooth)[inside]) * (0.7 + 3 / radius))
        change = max(faintest, level * rng.uniform(0.1, 0.95))
        change *= 0.7 if rng.random() < BRIGHT_SHARE else -1
        depths = (np.arange(len(hu)) - len(hu) // 2)[:, None, None] * slice_mm / pixel_mm
        edge = rng.uniform(0.3, 0.6 + 0.1 * radius)
        mottle = ndimage.gaussian_filter(rng.standard_normal(distance.shape), 1 + radius / 6)
        opacity = special.expit((outline - np.hypot(distance, depths)) / edge)
        site += change * opacity * (1 + rng.uniform(0, 0.3) * mottle / mottle.std())
        rows, columns = np.nonzero(inside)
        return (
            np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
            + box[[0, 1, 0, 1]]
        )
    return None
