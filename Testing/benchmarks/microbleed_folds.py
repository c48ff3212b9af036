"""Cross-validation by subject over the train and val microbleeds, with a shortened recipe."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from lesion_detector.cascade.detector import Cascade
from lesion_detector.evaluation.froc import threshold_for
from lesion_detector.hardware import choose_hardware
from lesion_detector.training.cascade import train_cascade
from lesion_detector.training.recipe import read_recipe
from lesion_detector.training.scenes import make_scenes
from lesion_detector.training.valdo import THIN_MM, ValdoSample
from lesion_detector.training.validation import describe_froc, false_marks, score_cases
from shared import BRAIN

FOLDS, RATES = 3, (1, 3, 5, 10)


def main():
    recipe, hardware, sample = read_recipe("microbleed"), choose_hardware(), ValdoSample(BRAIN)
    recipe = replace(
        recipe,
        cascade=replace(recipe.cascade, members=1),
        screening=replace(recipe.screening, steps=2000, rounds=2),
        discrimination=replace(recipe.discrimination, steps=1200, rounds=1),
    )
    cases = [
        it for split in ("train", "val") for it in (*sample.brains(split), *sample.slabs(split))
    ]
    # Dealt out with the whole brains first, so that every fold has some.
    subjects = [it for _, it in sorted({(not it.whole, it.patient) for it in cases if it.complete})]
    inserter, outcomes = sample.inserter(recipe), []
    for fold in range(FOLDS):
        splits = {it: "val" if n % FOLDS == fold else "train" for n, it in enumerate(subjects)}
        data = ValdoSample(BRAIN, splits)
        scenes = make_scenes(data.training_cases(), recipe.cascade)
        with tempfile.TemporaryDirectory() as folder:
            networks = train_cascade(recipe, scenes, inserter, hardware, Path(folder))
        held_out = [*data.brains("val"), *data.slabs("val")]
        outcomes += score_cases(Cascade(networks, hardware), held_out, data.hit_mm)
    slabs = [it for it in outcomes if not it.case.whole]
    threshold = threshold_for(false_marks(outcomes), recipe.false_positives_per_scan)
    thin = [it for it in slabs if it.case.volume.frame.spacing[0] < THIN_MM]
    volumes = (it.case.volume for it in thin)
    litres = sum(np.sum(it.voxels > 20) * it.frame.spacing.prod() for it in volumes) / 1e6
    false = sum(np.sum(it.false >= threshold) for it in thin)
    print(f"at {threshold}: {false} false marks in {litres:.1f} litres of thin slabs")
    for name, chosen in {
        "all": outcomes,
        "thin slabs": thin,
        "thick slabs": [it for it in slabs if it.case.volume.frame.spacing[0] >= THIN_MM],
        "thick whole brains": [it for it in outcomes if it.case.whole],
    }.items():
        print(f"{name}: {describe_froc(chosen, outcomes, RATES)}")


if __name__ == "__main__":
    main()
