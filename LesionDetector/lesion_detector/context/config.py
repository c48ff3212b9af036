"""Everything that tells one context network from another. The defaults are the paper's."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

SHARED_BY_PARTNERS = {"images", "slices_per_image", "window", "pixel_mm", "slice_mm", "partner"}


@dataclass(frozen=True)
class ContextConfig:
    organ: str = "body"
    backbone: str = "vgg16"  # or "resnet18" or "convnext"
    images: int = 3  # the paper's M
    slices_per_image: int = 3  # 1 has no context; more than 3 is data-level fusion
    head: str = "psroi-pool"  # or "psroi-align", or Faster R-CNN's "roi-pool"
    head_width: int = 2048
    window: list[float] = field(default_factory=lambda: [-1024, 3071])
    pixel_mm: float = 0.8
    slice_mm: float = 2.0
    longest_side: int = 512
    anchor_pixels: list[int] = field(default_factory=lambda: [16, 24, 32, 48, 96])
    anchor_ratios: list[float] = field(default_factory=lambda: [0.5, 1.0, 2.0])
    proposal_channels: int = 256
    sampled_anchors: int = 32  # 0 teaches every anchor
    sampled_regions: int = 32
    training_proposals: list[int] = field(default_factory=lambda: [12000, 2000])  # around NMS
    proposals: list[int] = field(default_factory=lambda: [6000, 300])
    box_loss_beta: float = 1.0
    box_loss_weight: float = 10.0
    objectness_weight: float = 0.0  # the proposal's share in a box's logit
    box_margin_mm: float = 4.0  # DeepLesion's boxes stand 5 pixels off the lesion
    # What differs in a second network, whose boxes are averaged with the first's.
    partner: dict[str, Any] = field(default_factory=dict)
    partner_share: float = 0.5

    def __post_init__(self) -> None:
        if self.images not in (1, 3, 5, 7, 9) or self.slices_per_image % 2 == 0:
            raise ValueError("images must be odd and at most 9, and slices_per_image odd")
        if shared := self.partner.keys() & SHARED_BY_PARTNERS:
            raise ValueError(
                f"a partner sees the same slices, so it cannot have its own {min(shared)}"
            )

    @property
    def slices(self) -> int:
        return self.images * self.slices_per_image
