"""Everything that tells one cascade from another. It is stored in the model file."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class NetworkConfig:
    """Sizes are x, y, z, as in the papers. docs/models.md lists the kinds of layer."""

    patch: list[int]
    layers: list[str]
    batch_norm: bool = True
    regress: bool = True
    dropout: float = 0.0

    @property
    def shape(self) -> np.ndarray:
        return np.array(self.patch[::-1])


@dataclass(frozen=True)
class Level:
    """One pass of the cascade. A coarser grid lets the same networks see larger lesions."""

    scale: int
    candidates: int  # the most that go on to be judged
    min_diameter_mm: float = 0.0


@dataclass(frozen=True)
class CascadeConfig:
    organ: str
    spacing_mm: list[float]  # x, y, z
    window: list[float]
    reach_mm: float  # how far from the organ a centre may lie, at scale 1
    levels: list[Level]
    screening: NetworkConfig
    screening_floor: float
    peak_window: list[int]  # score cells, x, y, z
    discrimination: NetworkConfig
    members: int
    second_look_floor: float  # above it a candidate is recentred and judged from every side
    merge_mm: float
    # What `window` is applied to: the "stored" values, Eq. 9.8's "trimmed" 0..1, or those
    # divided by the brain's local "level".
    normalisation: str = "stored"
    screening_weight: float = 0.0  # the screening network's share in a finding's logit

    @classmethod
    def from_dict(cls, fields: dict) -> CascadeConfig:
        nested = {name: NetworkConfig(**fields[name]) for name in ("screening", "discrimination")}
        levels = [Level(**level) for level in fields["levels"]]
        parsed: dict = {**fields, **nested, "levels": levels}
        return cls(**parsed)

    @property
    def spacing(self) -> np.ndarray:
        return np.array(self.spacing_mm[::-1])
