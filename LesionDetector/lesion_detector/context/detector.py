"""The context network over a whole volume."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from itertools import repeat

import numpy as np
import torch

from ..findings import Finding, Progress, silent
from ..hardware import Hardware
from ..imaging.intensity import check_hounsfield
from ..imaging.volume import Volume
from .backbones import fuse_batch_norms
from .linking import agreed, link
from .network import ContextNetwork
from .slices import around, prepare_slices


class ContextDetector:
    def __init__(self, network: ContextNetwork, hardware: Hardware):
        self.config, self.hardware = network.config, hardware
        network = copy.deepcopy(network).eval().requires_grad_(False).to(hardware.device)
        self.members = network.members
        for member in self.members:
            fuse_batch_norms(member.backbone)
            for part in (member.backbone, member.proposer, member.conv6, member.fc7):
                part.to(dtype=hardware.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def find(self, volume: Volume, progress: Progress = silent) -> tuple[list[Finding], None]:
        progress(0.0, "Preparing the scan")
        check_hounsfield(volume)
        values, frame = prepare_slices(volume, self.config, self.hardware.device)
        slices = []
        for boxes in self.boxes(values):
            slices.append(boxes)
            progress(len(slices) / len(values), "Searching slices")
        return link(slices, frame, self.config.box_margin_mm), None

    def warm_up(self) -> None:
        next(self.boxes(torch.zeros(1, 64, 64, device=self.hardware.device)))

    def boxes(self, values: torch.Tensor, keys: range | None = None) -> Iterator[np.ndarray]:
        """Each key slice's boxes."""
        views = [self._boxes(it, values, keys or range(len(values))) for it in self.members]
        return (
            map(agreed, *views, repeat(self.config.partner_share))
            if self.config.partner
            else views[0]
        )

    @torch.inference_mode()
    def _boxes(
        self, network: ContextNetwork, values: torch.Tensor, keys: range
    ) -> Iterator[np.ndarray]:
        """An image is encoded once, and dropped after its last use."""
        depth = self.config.slices_per_image
        offsets = (depth * (np.arange(self.config.images) - self.config.images // 2)).tolist()
        waiting = sorted({key + offset for key in keys for offset in offsets})
        batch = max(1, self.hardware.tile_voxels // (8 * values[0].numel()))
        encoded: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        for key in keys:
            while key + offsets[-1] not in encoded:
                centres, waiting = waiting[:batch], waiting[batch:]
                images = torch.stack([around(values, centre, depth) for centre in centres])
                features, maps = network.encode(images.to(self.hardware.dtype))
                encoded.update(
                    zip(centres, zip(features.split(1), maps.split(1), strict=True), strict=True)
                )
            context = [encoded[key + offset][1] for offset in offsets]
            yield network.boxes(encoded[key][0], context, values.shape[1:]).cpu().numpy()
            del encoded[key + offsets[0]]
