"""DeepLesion's rules for boxes, which are x1, y1, x2, y2 in pixels."""

from __future__ import annotations

import numpy as np

RATES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
HIT_OVERLAP = 0.5


def overlaps(found: np.ndarray, truth: np.ndarray, criterion: str = "iou") -> np.ndarray:
    """Intersection over the union or, for "iobb", over the found box. Both end pixels count."""
    low = np.maximum(found[:, None, :2], truth[:, :2])
    shared = np.maximum(np.minimum(found[:, None, 2:4], truth[:, 2:4]) - low + 1, 0).prod(2)
    own, other = ((boxes[:, 2:4] - boxes[:, :2] + 1).prod(1) for boxes in (found, truth))
    return shared / (own[:, None] if criterion == "iobb" else own[:, None] + other - shared)


def hitting(found: np.ndarray, truth: np.ndarray, criterion: str) -> np.ndarray:
    return overlaps(found, truth, criterion) >= HIT_OVERLAP


def match_boxes(
    found: np.ndarray, truth: np.ndarray, criterion: str = "iou"
) -> tuple[np.ndarray, np.ndarray]:
    """As `matching.match`, for one image. The fifth column of `found` is the score."""
    hits = hitting(found, truth, criterion)
    return np.where(hits, found[:, 4:5], -np.inf).max(0, initial=-np.inf), found[~hits.any(1), 4]
