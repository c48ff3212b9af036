"""Recipes: short TOML files that say what to train and how."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from ..cascade.config import CascadeConfig
from ..context.config import ContextConfig
from ..errors import Refusal

FOLDER = Path(__file__).parent.parent / "models" / "recipes"


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How one network is trained. A checkpoint is saved after each round."""

    steps: int
    rounds: int
    batch: int
    learning_rate: float
    weight_decay: float
    optimiser: str = "adamw"  # or "sgd"
    cuts: Sequence[float] = ()  # shares of the steps at which the rate falls tenfold; else cosine
    clip: float = 0.0
    frozen_norms: bool = False  # keeps a parent's batch-norm statistics
    # On the rate of each parameter whose name holds the key; 0 leaves it as it is.
    multipliers: Mapping[str, float] = field(default_factory=dict)

    def capped(self, steps: int) -> Self:
        return replace(
            self, steps=min(steps, self.steps), rounds=min(self.rounds, max(1, steps // 500))
        )


@dataclass(frozen=True, kw_only=True)
class PatchSchedule(Schedule):
    """Negatives are mined again before each round."""

    lesion_share: float
    random_share: float  # of the negatives; the rest are mined
    shift_mm: float
    location_weight: float
    location_beta: float
    filtering: bool


@dataclass(frozen=True)
class Augmentation:
    """Fields that end in `_share` are shares of the patches; pairs are ranges."""

    zoom: tuple[float, float]
    swap_axes_share: float
    mirror_share: float
    thick_share: float
    slice_mm: tuple[float, float]
    sharpen: list[float]  # below 0 blurs
    noise: float  # the largest standard deviation, where the window spans 2
    contrast: float
    inserted_share: float
    faint_share: float  # of the inserted lesions


@dataclass(frozen=True)
class Recipe:
    name: str
    seed: int
    false_positives_per_scan: float  # on validation scans, at the default threshold
    random_sites_per_litre: float
    mimics_per_part: int  # mined from each cube or slab
    cascade: CascadeConfig
    screening: PatchSchedule
    discrimination: PatchSchedule
    augmentation: Augmentation
    card: dict[str, str]

    @property
    def config(self) -> CascadeConfig:
        return self.cascade

    def capped(self, steps: int) -> Recipe:
        return replace(
            self,
            screening=self.screening.capped(steps),
            discrimination=self.discrimination.capped(steps),
        )


@dataclass(frozen=True)
class Crops:
    pixels: int
    zoom: tuple[float, float]
    turn_degrees: float
    mirror_share: float
    contrast: float
    skew: float = 0.0  # the standard deviation of stretching and shearing
    inserted_share: float = 0.0  # of the crops, that are offered a simulated lesion


@dataclass(frozen=True)
class ContextRecipe:
    name: str
    seed: int
    findings_per_scan: float  # in whole CTs, at the default threshold
    context: ContextConfig
    schedule: Schedule
    crops: Crops
    card: dict[str, str]

    @property
    def config(self) -> ContextConfig:
        return self.context

    def capped(self, steps: int) -> ContextRecipe:
        return replace(self, schedule=self.schedule.capped(steps))


def read_recipe(name: str | Path) -> Recipe | ContextRecipe:
    try:
        fields = _fields(name)
        if "context" in fields:
            kinds = {"context": ContextConfig, "schedule": Schedule, "crops": Crops}
            return ContextRecipe(
                **fields | {key: kind(**fields[key]) for key, kind in kinds.items()}
            )
        sections: dict = {
            "cascade": CascadeConfig.from_dict(fields["cascade"]),
            "screening": PatchSchedule(**fields["screening"]),
            "discrimination": PatchSchedule(**fields["discrimination"]),
            "augmentation": Augmentation(**fields["augmentation"]),
        }
        return Recipe(**fields | sections)
    except Refusal:
        raise
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise Refusal(f"{name}: it is not a valid recipe: {error}") from error


def _fields(name: str | Path) -> dict:
    """A recipe may name a `base`, and hold only what differs from it."""
    shipped = {path.stem: path for path in sorted(FOLDER.glob("*.toml"))}
    path = shipped.get(str(name), Path(name))
    if not path.is_file():
        raise Refusal(f"{name}: no such recipe; give a TOML file or one of {', '.join(shipped)}")
    fields = tomllib.loads(path.read_text("utf-8-sig"))
    return _overlaid(_fields(fields.pop("base")), fields) if "base" in fields else fields


def _overlaid(base: dict, changes: dict) -> dict:
    """An empty table clears the base's."""
    nested = {
        key for key, value in changes.items() if isinstance(value, dict) and value
    } & base.keys()
    return base | changes | {key: _overlaid(base[key], changes[key]) for key in nested}
