"""The whole cascade, from a volume to its candidates."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from scipy import special

from ..findings import Finding, Progress, silent
from ..hardware import Hardware
from ..imaging.region import MASK_SPACING_MM
from ..imaging.volume import Volume
from .candidates import Candidates
from .config import Level
from .discrimination import EVERY_FLIP, judge
from .grid import Grid, prepare
from .network import CascadeNetworks
from .screening import ScoreVolume, find_peaks, score_volume


class Search(NamedTuple):
    found: Candidates  # most probable first
    screened: Candidates  # as stage one passed them on
    scores: ScoreVolume  # of the finest level


class Cascade:
    def __init__(self, networks: CascadeNetworks, hardware: Hardware):
        self.config, self.hardware = networks.config, hardware
        self.screening, *self.members = (
            network.frozen(hardware.dtype).to(hardware.device)
            for network in (networks.screening.convolutional(), *networks.members)
        )

    def find(self, volume: Volume, progress: Progress = silent) -> tuple[list[Finding], Volume]:
        """Every candidate, and the screening probabilities."""
        found, _, scores = self(volume, progress)
        columns = (
            found.diameters_mm,
            special.expit(found.logits),
            special.expit(found.screening_logits),
        )
        rows = np.column_stack([found.centres, *columns]).tolist()
        findings = [Finding(number, tuple(row[:3]), *row[3:]) for number, row in enumerate(rows, 1)]
        # The margin keeps the score volume 3D however thin the scan is.
        probabilities = np.pad(special.expit(scores.logits), 1)
        return findings, Volume(probabilities, scores.frame.regridded(-1).affine)

    @torch.inference_mode()
    def __call__(self, volume: Volume, progress: Progress = silent, masked: bool = True) -> Search:
        progress(0.0, "Preparing the scan")
        grid = prepare(volume, self.config, self.hardware.device, masked).on(self.hardware)
        edges = np.cumsum([0.2] + [level.scale**-2 for level in self.config.levels])
        found, screened, volumes = [], [], []
        for level, start, stop in zip(self.config.levels, edges, edges[1:], strict=False):
            report = _within(progress, start / edges[-1], stop / edges[-1])
            scaled = grid.coarsened(level.scale)
            candidates, scores = self.screen(scaled, level, _within(report, 0, 0.6))
            found.append(self._discriminate(scaled, level, candidates, _within(report, 0.6, 1)))
            screened.append(candidates)
            volumes.append(scores)
        progress(1.0, "Done")
        merged = Candidates.joined(found).merged(self.config.merge_mm)
        return Search(merged, Candidates.joined(screened), volumes[0])

    @torch.inference_mode()
    def warm_up(self) -> None:
        """Pay for the backends' start-up before the first scan is waited for."""
        noise = np.random.default_rng(0).random(2 * self.config.discrimination.shape, np.float32)
        self(Volume(noise, np.diag([*self.config.spacing_mm, 1])), masked=False)

    def screen(
        self, grid: Grid, level: Level, progress: Progress = silent
    ) -> tuple[Candidates, ScoreVolume]:
        scores = score_volume(
            self.screening,
            grid,
            self.config.reach_mm,
            self.hardware.tile_voxels,
            lambda fraction: progress(fraction, "Screening"),
        )
        peaks = find_peaks(scores, self.config, level.scale, self.config.screening_floor)
        if self.config.screening.regress:  # with slack, since stage two measures better
            peaks = peaks[peaks.diameters_mm >= 0.7 * level.min_diameter_mm]
        # A lung full of metastases must not lose some to the cap.
        return peaks[: max(level.candidates, int(np.sum(peaks.logits > 2)))], scores

    def _discriminate(
        self, grid: Grid, level: Level, candidates: Candidates, progress: Progress
    ) -> Candidates:
        batch_voxels = self.hardware.tile_voxels // 4
        progress(0.0, "Judging candidates")
        judged = judge(self.members, grid, candidates, batch_voxels)
        progress(0.5, "Judging candidates")
        likely = judged.logits > special.logit(self.config.second_look_floor)
        again = judge(self.members, grid, judged[likely], batch_voxels, EVERY_FLIP)
        judged = Candidates.joined([again, judged[~likely]])
        judged.logits += self.config.screening_weight * (judged.screening_logits - judged.logits)
        kept = judged.diameters_mm >= level.min_diameter_mm
        if grid.region:  # however large, a lesion of this organ touches it
            slack_mm = 1.5 * MASK_SPACING_MM
            kept &= grid.region.distance_mm(judged.centres) <= judged.diameters_mm / 2 + slack_mm
        return judged[kept]


def _within(progress: Progress, start: float, stop: float) -> Progress:
    return lambda fraction, stage: progress(float(start + fraction * (stop - start)), stage)
