"""A proposal loss over every anchor, for when there are few slices to learn from.

The paper samples a few anchors at random, and nearly all of those are easy. Here each anchor is
taught the overlap that its own box reaches (Li et al.'s quality focal loss, arXiv 2006.04388).
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch.nn import functional
from torchvision import ops

CORE_SHARE = 0.3  # of a box's side: anchors this near its centre answer for it
CORE_PIXELS = (7.0, 13.0)  # so that a small lesion has some anchors, and a large one not too many
BACKGROUND_WEIGHT = 0.15


def dense_losses(
    anchors: torch.Tensor,
    logits: torch.Tensor,
    boxes: torch.Tensor,
    truth: Sequence[torch.Tensor],
    unsure: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The class and box losses, for logits [image, anchor] and their decoded boxes."""
    targets, weights = torch.zeros_like(logits), torch.zeros_like(logits)
    wanted = torch.zeros_like(boxes)
    centres = ops.box_convert(anchors, "xyxy", "cxcywh")[:, None, :2]
    for image, lesions in enumerate(truth):
        if len(lesions):
            middles, sides = ops.box_convert(lesions, "xyxy", "cxcywh").split(2, 1)
            offsets = (centres - middles) / (CORE_SHARE * sides).clamp(*CORE_PIXELS)
            distance, nearest = offsets.norm(dim=2).min(1)
            core = distance < 1
            wanted[image] = lesions[nearest]
            weights[image, core] = 1 / nearest[core].bincount()[nearest[core]]
            overlaps = ops.box_iou(boxes[image, core].detach(), lesions)
            targets[image, core] = overlaps.gather(1, nearest[core, None])[:, 0]
    core = weights > 0
    errors = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    errors = errors * (logits.sigmoid() - targets).square()
    # Each lesion counts alike, however many anchors it has.
    focal = (errors * torch.where(core, weights, BACKGROUND_WEIGHT * ~unsure)).sum()
    box = ops.generalized_box_iou_loss(boxes[core], wanted[core]) * weights[core]
    count = weights.sum().clamp(min=1)
    return 2.5 * focal / count, box.sum() / count
