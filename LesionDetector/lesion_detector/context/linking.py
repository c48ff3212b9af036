"""Joining the boxes of two networks, and those of neighbouring slices into findings."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from ..evaluation.boxes import overlaps
from ..findings import Finding
from ..imaging.frame import Frame

SAME_OBJECT_IOU = 0.3
SEED_FLOOR = 0.05
EXTENT_SHARE = 0.4  # of its best score, that a slice needs to count towards a lesion's height
MAX_FINDINGS = 200


def agreed(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """The mean of two networks' boxes, with `share` for the second. A missing box scores 0."""
    first, second = first * [1, 1, 1, 1, 1 - share], second * [1, 1, 1, 1, share]
    same = overlaps(first[:, :4], second[:, :4])
    gains = (same > SAME_OBJECT_IOU) * same * np.outer(first[:, 4], second[:, 4])
    rows, columns = optimize.linear_sum_assignment(gains, maximize=True)
    paired = gains[rows, columns] > 0
    pairs = np.stack([first[rows[paired]], second[columns[paired]]])
    scores = pairs[..., 4:]
    joined = np.hstack([(pairs[..., :4] * scores).sum(0) / scores.sum(0), scores.sum(0)])
    boxes = np.vstack(
        [joined, np.delete(first, rows[paired], 0), np.delete(second, columns[paired], 0)]
    )
    return boxes[np.argsort(-boxes[:, 4], kind="stable")]


def link(slices: Sequence[np.ndarray], frame: Frame, margin_mm: float) -> list[Finding]:
    """Rows of each slice are x1, y1, x2, y2, score.

    A finding's probability is its mean score over the middle of a ball of its size, so a mark
    that its neighbours do not repeat sinks.
    """
    seeds = [(-box[4], k, row) for k, boxes in enumerate(slices) for row, box in enumerate(boxes)]
    used = [np.zeros(len(boxes), bool) for boxes in slices]
    found = []
    for negated, k, row in sorted(seed for seed in seeds if -seed[0] >= SEED_FLOOR):
        if used[k][row]:
            continue
        box = slices[k][row]
        sides_mm = np.maximum((box[2:4] - box[:2]) * frame.spacing[:0:-1] - 2 * margin_mm, 3)
        width = sides_mm.mean() / frame.spacing[0]  # in slices
        reach = max(1, round(0.75 * width))
        depths = np.arange(max(0, k - reach), min(len(slices), k + reach + 1))
        scores = np.zeros(len(depths))
        for place, depth in enumerate(depths.tolist()):
            same = overlaps(slices[depth][:, :4], box[None, :4])[:, 0] >= SAME_OBJECT_IOU
            scores[place] = slices[depth][same & ~used[depth], 4].max(initial=0)
            used[depth] |= same
        # A small lesion on thick slices lies in one of them, so neighbours count by their nearness.
        weights = np.exp(-0.5 * ((depths - k) / max(0.3 * width, 0.4)) ** 2)
        present = depths[scores >= EXTENT_SHARE * -negated]
        centre = frame.to_patient(
            [(present[0] + present[-1]) / 2, *((box[:2] + box[2:4]) / 2 - 0.5)[::-1]]
        )
        height_mm = np.clip(
            (np.ptp(present) + 1) * frame.spacing[0], 0.5 * sides_mm.min(), 1.5 * sides_mm.max()
        )
        found.append(
            (np.average(scores, weights=weights), -negated, centre, (*sides_mm, height_mm))
        )
    found.sort(key=lambda it: -it[0])
    return [
        Finding(
            number,
            tuple(centre.tolist()),
            float(np.cbrt(np.prod(size))),
            float(agreed),
            float(best),
            tuple(np.array(size).tolist()),
        )
        for number, (agreed, best, centre, size) in enumerate(found[:MAX_FINDINGS], 1)
    ]
