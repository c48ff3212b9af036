"""For whole scans or for DeepLesion: read the data, train, choose the threshold, and measure."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ..api import load_detector, make_detector
from ..context.detector import ContextDetector
from ..errors import Refusal
from ..evaluation.froc import Froc, threshold_for
from ..hardware import Hardware
from ..models.format import ModelInfo
from ..models.weights import load_networks
from . import team
from .cascade import train_cascade
from .cases import Case
from .checks import check_lesions, check_splits
from .context import choose_threshold, key_slice_figures, train_context
from .crops import CropSampler, key_slices_of
from .deeplesion import KeySlices
from .layouts import read_cases
from .lidc import LidcSample
from .recipe import ContextRecipe, Recipe
from .sampling import Inserter
from .scenes import Scene, make_scenes
from .site import Site
from .valdo import ValdoSample
from .validation import Outcome, curve_of, false_marks, score_cases, tuned_threshold

if TYPE_CHECKING:
    from ..models.weights import Networks

log = logging.getLogger(__name__)
PLOTTED_RATES = np.geomspace(0.125, 16, 43).tolist()


class DataSet(Protocol):
    @property
    def hit_mm(self) -> float | None: ...

    def training_cases(self) -> Iterable[Case]: ...

    def held_out_cases(self, split: str) -> Iterable[Case]: ...

    def other_names(self) -> list[str]: ...

    def inserter(self, recipe: Recipe) -> Inserter: ...

    def figures(
        self, val: list[Outcome], test: list[Outcome], threshold: float
    ) -> dict[str, str]: ...


@dataclass(frozen=True)
class Job:
    data: Path
    extra: Sequence[Path]
    fold: int | None
    parent: ModelInfo | None
    hardware: Hardware
    checkpoints: Path
    cache: Path

    @property
    def inherited(self) -> tuple[set[str], set[str]]:
        """The parent's training patients and their other names. None of them is ever held out."""
        card = self.parent.card if self.parent else {}
        return set(card.get("patients", {}).get("train", ())), set(card.get("training_aliases", ()))


@dataclass(frozen=True)
class Trained:
    networks: Networks
    threshold: float
    figures: dict[str, str]
    patients: dict[str, set[str]]
    site_data: bool
    unit: str
    curves: dict[str, Froc]
    aliases: set[str] = field(default_factory=set)


def run_job(recipe: Recipe | ContextRecipe, job: Job) -> Trained | None:
    """Under torchrun, only the first process measures and returns the result."""
    parent: Any = load_networks(job.parent) if job.parent else None
    if isinstance(recipe, Recipe):
        return _on_scans(replace(recipe, cascade=parent.config) if parent else recipe, job, parent)
    recipe = replace(recipe, context=parent.config) if parent else recipe
    train = _on_deeplesion if (job.data / "DL_info.csv").is_file() else _on_scans
    return train(recipe, job, parent)


def _on_scans(recipe: Recipe | ContextRecipe, job: Job, parent: Any) -> Trained | None:
    data, (inherited, aliases) = _open(job, recipe.config.organ), job.inherited
    training = list(data.training_cases())
    held_out = {split: list(data.held_out_cases(split)) for split in ("val", "test")}
    check_splits([*training, *held_out["val"], *held_out["test"]])
    held_out = {
        split: [it for it in cases if not {it.patient, it.id} & (inherited | aliases)]
        for split, cases in held_out.items()
    }
    if not training or not any(it.whole and it.complete for it in held_out["val"]):
        raise Refusal(
            f"{job.data}: it needs a scan to train on, and one of an unseen patient to validate on"
        )
    log.info("Preparing the cases and checking their labels")
    scenes = make_scenes(training, recipe.config, job.cache)
    stored = [it for cases in held_out.values() for it in cases] if isinstance(data, Site) else []
    check_lesions(scenes + make_scenes(stored, recipe.config, job.cache), recipe.config.organ)
    if not parent and not any(lesion.label for case in training for lesion in case.lesions):
        raise Refusal(f"{job.data}: no training scan has a lesion")
    networks = _train(recipe, scenes, data, job, parent)
    if team.rank():
        return None

    log.info("Measuring on held-out patients")
    curves: dict[str, Froc] = {}
    figures: dict[str, str] = {}

    def score(detector: Any) -> list[list[Outcome]]:
        return [score_cases(detector, cases, data.hit_mm) for cases in held_out.values()]

    def record(prefix: str, val: list[Outcome], test: list[Outcome], threshold: float) -> None:
        figures.update({prefix + key: it for key, it in data.figures(val, test, threshold).items()})
        if curve := curve_of(val, val, PLOTTED_RATES):
            curves[f"{prefix}Validation"] = curve

    val, test = score(make_detector(networks.half().float(), job.hardware))  # the weights as stored
    allowed = (
        recipe.false_positives_per_scan if isinstance(recipe, Recipe) else recipe.findings_per_scan
    )
    if job.parent:
        old_val, old_test = score(load_detector(job.parent, str(job.hardware.device)))
        record("Before fine-tuning. ", old_val, old_test, job.parent.threshold)
        threshold = tuned_threshold(old_val, val, job.parent.threshold, allowed)
    else:
        threshold = threshold_for(false_marks(val), allowed)
    record("After fine-tuning. " if job.parent else "", val, test, threshold)
    patients = {split: {it.patient for it in cases} for split, cases in held_out.items()}
    patients = {"train": inherited | {it.patient for it in training}, **patients}
    aliases |= set(data.other_names())
    return Trained(
        networks, threshold, figures, patients, isinstance(data, Site), "scan", curves, aliases
    )


def _train(
    recipe: Recipe | ContextRecipe, scenes: list[Scene], data: DataSet, job: Job, parent: Any
) -> Networks:
    if isinstance(recipe, Recipe):
        inserter = data.inserter(recipe)
        return train_cascade(recipe, scenes, inserter, job.hardware, job.checkpoints, parent)
    slices = [it for scene in scenes for it in key_slices_of(scene, recipe.context)]
    return train_context(recipe, CropSampler(slices, recipe), job.hardware, job.checkpoints, parent)


def _on_deeplesion(recipe: ContextRecipe, job: Job, parent: Any) -> Trained | None:
    slices = KeySlices(job.data, job.extra)
    patient = {name: marks[0].patient for name, marks in slices.marks.items()}
    patients = {"train": {patient[name] for name in slices.names("train")} | job.inherited[0]}
    held_out = {
        split: [name for name in slices.names(split) if patient[name] not in patients["train"]]
        for split in ("val", "test")
    }
    patients |= {split: {patient[name] for name in names} for split, names in held_out.items()}
    batches = CropSampler(slices.for_training(recipe.context), recipe)
    network = train_context(recipe, batches, job.hardware, job.checkpoints, parent)
    if team.rank():
        return None

    log.info("Measuring on held-out patients")
    detector = ContextDetector(network.half().float(), job.hardware)
    figures, curves = key_slice_figures(detector, slices, held_out)
    if job.parent:
        before: Any = load_detector(job.parent, str(job.hardware.device))
        earlier = key_slice_figures(before, slices, held_out)[0]
        figures = {f"Before fine-tuning. {key}": it for key, it in earlier.items()} | figures
    default = job.parent.threshold if job.parent else 0.5
    threshold, figures["Findings per scan"] = choose_threshold(
        detector, job.extra, recipe.findings_per_scan, default
    )
    return Trained(network, threshold, figures, patients, not slices.has_8_bit, "image", curves)


def _open(job: Job, organ: str) -> DataSet:
    if organ == "lung" and (job.data / "nodules/index.csv").is_file():
        return LidcSample(job.data, next(iter(job.extra), None))
    if organ == "brain" and (job.data / "slabs.csv").is_file():
        return ValdoSample(job.data)
    return Site(read_cases(job.data, organ, job.fold), organ)
