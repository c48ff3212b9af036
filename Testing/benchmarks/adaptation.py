"""Whether reviewing a few scans of an unfamiliar kind cuts false positives on others of that kind.

./run benchmark adaptation [microbleed] [lung]

The kind is simulated, and so is the reader, by the labels of the train scans. The val split sets
the threshold, and the test split measures it.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.robustness import CHANGES
from lesion_detector import Volume, detect
from lesion_detector.api import load_detector
from lesion_detector.cascade.detector import Cascade
from lesion_detector.hardware import choose_hardware
from lesion_detector.models.format import read_info
from lesion_detector.models.weights import load_networks
from lesion_detector.training import lidc
from lesion_detector.training.cascade import train_cascade
from lesion_detector.training.cases import distance_to_lesions
from lesion_detector.training.recipe import read_recipe
from lesion_detector.training.scenes import make_scenes
from lesion_detector.training.site import Site
from lesion_detector.training.valdo import ValdoSample
from lesion_detector.training.validation import (
    describe_false,
    describe_froc,
    describe_share,
    score_cases,
    tuned_threshold,
)
from shared import BRAIN, LUNG

REVIEWED_FROM = 0.5


def sharp_brain(volume):
    voxels = volume.voxels.astype(np.float32)
    blurred = ndimage.gaussian_filter(voxels, (0, *(1 / volume.frame.spacing[1:])))
    return Volume(np.maximum(3 * voxels - 2 * blurred, 0), volume.affine)


def coarse_chest(volume):
    for name in ("5 mm slices", "50 HU of noise", "sharpened"):
        volume = CHANGES[name](volume)
    return volume


def brains(split):
    sample = ValdoSample(BRAIN)
    cases = [*sample.brains(split), *(sample.slabs(split) if split != "train" else ())]
    return [replace(it, scan=sharp_brain(it.volume)) for it in cases if it.complete]


def chests(split):
    scans = list(lidc.read_scans(LUNG, [split]))
    cases = [it for it in scans if (it.lesions if split == "train" else it.complete)]
    cases += lidc.read_cubes(LUNG, [split]) if split == "test" else []
    return [replace(it, scan=coarse_chest(it.volume)) for it in cases]


def reviewed(case, name):
    found = detect(case.volume, name, threshold=REVIEWED_FROM)
    centres = np.reshape([it.centre for it in found], (-1, 3))
    false = centres[distance_to_lesions(centres, case.lesions) > 2]
    return replace(case, rejected=list(false) * case.complete)


def adapt(name, cases_of):
    model, recipe, hardware = read_info(name), read_recipe(f"{name}-tune"), choose_hardware()
    site = Site([reviewed(it, name) for it in cases_of("train")], model.organ)
    lesions = sum(it.label > 0 for case in site.cases for it in case.lesions)
    rejected = sum(len(it.rejected) for it in site.cases)
    print(f"{name}: {len(site.cases)} scans, {lesions} lesions, {rejected} rejected marks")
    with tempfile.TemporaryDirectory() as folder:
        scenes = make_scenes(site.cases, recipe.cascade)
        tuned = train_cascade(
            recipe, scenes, site.inserter(recipe), hardware, Path(folder), load_networks(model)
        )
    cascades = load_detector(model), Cascade(tuned, hardware)
    val, test = (
        [score_cases(it, cases, site.hit_mm) for it in cascades]
        for cases in map(cases_of, ("val", "test"))
    )
    chosen = tuned_threshold(*val, model.threshold, recipe.false_positives_per_scan)
    for split, runs in (("val", val), ("test", test)):
        for when, outcomes, threshold in zip(
            ("before", "after"), runs, (model.threshold, chosen), strict=True
        ):
            # A test chest's nodules are among the cubes too.
            lesions = [it for it in outcomes if name != "lung" or it.case.whole == (split == "val")]
            print(
                f"  {split}, {when}, at {threshold}:",
                f"found {describe_share(it.hits >= threshold for it in lesions)},",
                f"false positives {describe_false(outcomes, threshold)}\n   ",
                describe_froc(lesions, outcomes, (1, 3)),
                flush=True,
            )


if __name__ == "__main__":
    kinds = {"microbleed": brains, "lung": chests}
    for name in sys.argv[1:] or kinds:
        adapt(name, kinds[name])
