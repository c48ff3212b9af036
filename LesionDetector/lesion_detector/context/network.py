"""The context network, from torchvision's detection parts. Boxes are x1, y1, x2, y2 in pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torchvision import ops
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork

from .backbones import BACKBONES, STRIDE
from .config import ContextConfig
from .dense_loss import dense_losses

POOLED, DEPTH = 7, 10  # the paper's S and D
RARE_LOGIT = -4.6  # where every anchor is taught, a start at one half would swamp the lesions
POOLS: dict[str, Any] = {
    "psroi-pool": ops.ps_roi_pool,
    "psroi-align": lambda *arguments: ops.ps_roi_align(*arguments, sampling_ratio=2),
    "roi-pool": ops.roi_pool,
}


class ContextNetwork(nn.Module):
    def __init__(self, config: ContextConfig):
        super().__init__()
        self.config = config
        self.backbone = BACKBONES[config.backbone](config.slices_per_image)
        channels = self.backbone.channels
        anchors = len(config.anchor_pixels) * len(config.anchor_ratios)
        self.proposer = nn.Sequential(
            nn.Conv2d(channels, config.proposal_channels, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(config.proposal_channels, anchors * 5, 1),
        )
        faster = config.head == "roi-pool"
        self.conv6 = nn.Identity() if faster else nn.Conv2d(channels, POOLED**2 * DEPTH, 1)
        pooled, width = (
            POOLED**2 * config.images * (channels if faster else DEPTH),
            config.head_width,
        )
        self.fc7 = nn.Sequential(
            *(nn.Flatten(), nn.Linear(pooled, width), nn.ReLU(inplace=True)),
            *((nn.Linear(width, width), nn.ReLU(inplace=True)) if faster else ()),
        )
        self.outputs = nn.Linear(width, 6)  # two classes and a box
        for layer in (*self.proposer, self.conv6, self.outputs):
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.normal_(layer.weight, std=0.001 if layer is self.outputs else 0.01)
                nn.init.zeros_(layer.bias)
        if not config.sampled_anchors:
            nn.init.constant_(self.proposer.get_parameter("2.bias")[::5], RARE_LOGIT)

        # These two hold no weights: they match, sample, encode and suppress boxes.
        counts = zip(config.training_proposals, config.proposals, strict=True)
        self.rpn = RegionProposalNetwork(
            AnchorGenerator((tuple(config.anchor_pixels),), (tuple(config.anchor_ratios),)),
            *(None, 0.7, 0.3, config.sampled_anchors, 0.5),
            *({"training": training, "testing": testing} for training, testing in counts),
            0.7,
        )
        self.rpn.min_size = 8
        self.regions = RoIHeads(
            None, None, None, 0.5, 0.5, config.sampled_regions, 0.25, (1, 1, 1, 1), 0, 0.3, 100
        )
        self.partner: ContextNetwork | None = None
        if config.partner:
            self.partner = ContextNetwork(replace(config, **config.partner, partner={}))

    @property
    def members(self) -> list[ContextNetwork]:
        return [self, self.partner] if self.partner else [self]

    def encode(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each image's Conv5 features, and the maps that regions are pooled from."""
        features = self.backbone(images.contiguous(memory_format=torch.channels_last))
        return features, self.conv6(features).to(
            torch.float32, memory_format=torch.contiguous_format
        )

    def forward(
        self, stacks: torch.Tensor, truth: Sequence[torch.Tensor], ignored: Sequence[torch.Tensor]
    ) -> dict[str, torch.Tensor]:
        """The four losses, for stacks of `config.slices` slices around their key slices.

        What lies in an `ignored` box is not taught as background.
        """
        count, size = self.config.images, stacks.shape[2:]
        features, maps = self.encode(stacks.reshape(-1, self.config.slices_per_image, *size))
        proposals, _, (anchors, objectness, deltas) = self._propose(
            features[count // 2 :: count], size
        )
        targets = [{"boxes": it, "labels": it.new_ones(len(it), dtype=torch.int64)} for it in truth]
        unsure = torch.stack([_centred_in(anchors[0], it) for it in ignored])
        proposals = [it[~_centred_in(it, own)] for it, own in zip(proposals, ignored, strict=True)]
        if self.config.sampled_anchors:
            labels, matched = self.rpn.assign_targets_to_anchors(anchors, targets)
            crossing = (anchors[0] != ops.clip_boxes_to_image(anchors[0], size)).any(1)
            for label, unused in zip(labels, unsure | crossing, strict=True):
                label[unused & (label == 0)] = -1
            shifts = self.rpn.box_coder.encode(matched, anchors)
            proposal_class, proposal_box = self.rpn.compute_loss(objectness, deltas, labels, shifts)
        else:
            boxes = self.rpn.box_coder.decode(deltas, anchors).view(len(truth), -1, 4)
            logits = objectness.view(len(truth), -1)
            proposal_class, proposal_box = dense_losses(anchors[0], logits, boxes, truth, unsure)

        regions, _, classes, shifts = self.regions.select_training_samples(proposals, targets)
        outputs = self._judge([maps[image::count] for image in range(count)], regions)
        lesion = torch.cat(classes) > 0
        box = functional.smooth_l1_loss(
            outputs[lesion, 2:],
            torch.cat(shifts)[lesion],
            reduction="sum",
            beta=self.config.box_loss_beta,
        )
        return {
            "proposal_class": proposal_class,
            "proposal_box": proposal_box,
            "class": functional.cross_entropy(outputs[:, :2], lesion.long()),
            "box": self.config.box_loss_weight * box / len(lesion),
        }

    def boxes(
        self, central: torch.Tensor, maps: Sequence[torch.Tensor], size: Sequence[int]
    ) -> torch.Tensor:
        """One key slice's boxes with their probabilities, from its M images' encodings."""
        (regions,), (objectness,), _ = self._propose(central, size)
        outputs, share = self._judge(maps, [regions]), self.config.objectness_weight
        logits = (1 - share) * (outputs[:, 1] - outputs[:, 0]) + share * objectness.logit(1e-6)
        boxes = ops.clip_boxes_to_image(
            self.regions.box_coder.decode_single(outputs[:, 2:], regions), size
        )
        kept = ops.nms(boxes, logits, self.regions.nms_thresh)
        return torch.column_stack([boxes, logits.sigmoid()])[kept]

    def _propose(self, features: torch.Tensor, size: Sequence[int]) -> tuple[Any, Any, Any]:
        outputs = self.proposer(features).float().permute(0, 2, 3, 1).reshape(-1, 5)
        objectness, deltas = outputs[:, :1], outputs[:, 1:]
        # The generator takes its stride from the image's shape, and its type from the features'.
        canvas = torch.empty(len(features), 0, *(STRIDE * side for side in features.shape[2:]))
        sizes = [tuple(size)] * len(features)
        anchors = self.rpn.anchor_generator(ImageList(canvas, sizes), [features[:, :0].float()])
        boxes = self.rpn.box_coder.decode(deltas.detach(), anchors).view(len(features), -1, 4)
        proposals, scores = self.rpn.filter_proposals(boxes, objectness, sizes, [len(anchors[0])])
        return proposals, scores, (anchors, objectness, deltas)

    def _judge(self, maps: Sequence[torch.Tensor], regions: list[torch.Tensor]) -> torch.Tensor:
        # Pooling each image and then joining equals pooling the joined maps, without the copy.
        pooled = torch.cat(
            [POOLS[self.config.head](it, regions, POOLED, 1 / STRIDE) for it in maps], 1
        )
        hidden = self.fc7(pooled.to(next(self.fc7.parameters()).dtype))
        with torch.autocast(hidden.device.type, enabled=False):
            return self.outputs(hidden.float())


def _centred_in(boxes: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
    centres = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2
    return ((centres > others[:, :2]) & (centres < others[:, 2:])).all(2).any(1)
