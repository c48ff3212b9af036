"""What 3D context is worth: four context networks, trained alike on the lung nodules.

Sensitivity is on the key slices of the val and test cubes, at IoU 0.5; false positives are on
every eighth slice of the whole val and test LIDC scans.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from lesion_detector.context.detector import ContextDetector
from lesion_detector.context.slices import normalised
from lesion_detector.evaluation.boxes import match_boxes
from lesion_detector.evaluation.froc import froc
from lesion_detector.hardware import choose_hardware
from lesion_detector.imaging.resample import crop, resample
from lesion_detector.training import lidc
from lesion_detector.training.cases import distance_to_lesions
from lesion_detector.training.context import train_context
from lesion_detector.training.crops import Batch
from lesion_detector.training.recipe import Schedule, read_recipe
from shared import LUNG

SIDE, MARGIN, BATCH = 48, 4, 16
VARIANTS = {
    "1 slice": (1, 1),
    "3 slices": (1, 3),
    "9 slices, 3DCE": (3, 3),
    "9 slices, data-level fusion": (1, 9),
}
BODY = read_recipe("body")
CONFIG = replace(
    BODY.context,
    window=[-1024, 296],
    slice_mm=2,
    pixel_mm=1,
    anchor_pixels=[12, 16, 24],
    anchor_ratios=[0.5, 1, 2],
    objectness_weight=0.3,
    proposals=[400, 50],
    backbone="resnet18",
    partner={},
    sampled_anchors=32,
    sampled_regions=8,
    training_proposals=[30, 8],
)


def gridded(case):
    values, frame = resample(case.volume, (2, 1, 1), CONFIG.window)
    return normalised(values, CONFIG), frame, case


def around_nodule(cube, depth, shift):
    values, frame, case = cube
    nodule = case.lesions[0]
    centre = frame.to_index(nodule.centre)
    start = (centre - (depth // 2, SIDE / 2, SIDE / 2) + (0, *shift)).round().astype(int)
    middle, half = (centre - start)[:0:-1] + 0.5, nodule.diameter_mm / 2 + MARGIN
    return crop(values, start, (depth, SIDE, SIDE)), np.array([[*middle - half, *middle + half]])


def background(scans, depth, rng):
    while True:
        values, frame, case = scans[rng.integers(len(scans))]
        centre = rng.integers(values.shape)
        if (
            values[tuple(centre)] < 0.5
            and distance_to_lesions(frame.to_patient([centre]), case.lesions) > 30
        ):
            stack = crop(values, centre - (depth // 2, SIDE // 2, SIDE // 2), (depth, SIDE, SIDE))
            return stack, np.empty((0, 4))


def batches(cubes, scans, depth):
    def draw(rng):
        stacks, boxes = [], []
        for number in range(BATCH):
            if number % 2:
                stack, box = background(scans, depth, rng)
            else:
                stack, box = around_nodule(
                    cubes[rng.integers(len(cubes))], depth, rng.uniform(-8, 8, 2)
                )
            if rng.random() < 0.5:
                stack, box = stack.transpose(1, 2), box[:, [1, 0, 3, 2]]
            if rng.random() < 0.5:
                stack, box = (
                    stack.flip(2),
                    box[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (SIDE, 0, SIDE, 0),
                )
            stacks.append(stack.flip(0) if rng.random() < 0.5 else stack)
            boxes.append(torch.tensor(box).float())
        return Batch(torch.stack(stacks), boxes, [torch.empty(0, 4)] * BATCH)

    return draw


def measure(detector, cubes, scans):
    depth, hits, false = detector.config.slices, [], []
    for cube in cubes:
        stack, box = around_nodule(cube, depth, (0, 0))
        hits.append(match_boxes(next(detector.boxes(stack, range(depth // 2, depth))), box)[0])
    for values, frame, case in scans:
        for key in range(4, len(values), 8):
            boxes = next(detector.boxes(values, range(key, key + 1)))
            centres = frame.to_patient(
                np.insert((boxes[:, 1::-1] + boxes[:, 3:1:-1]) / 2, 0, key, 1)
            )
            false.append(boxes[distance_to_lesions(centres, case.lesions) > 2, 4])
    curve = froc(hits, false, (0.125, 0.5, 2), paired=False, groups=[it[2].patient for it in cubes])
    return curve.describe("slice")


def main():
    hardware, data = choose_hardware(), {}
    for name, splits in (("train", ["train"]), ("held out", ["val", "test"])):
        scans = [gridded(it) for it in lidc.read_scans(LUNG, splits) if it.complete]
        data[name] = [gridded(it) for it in lidc.read_cubes(LUNG, splits)], scans
    for name, (images, slices_per_image) in VARIANTS.items():
        config = replace(CONFIG, images=images, slices_per_image=slices_per_image)
        recipe = replace(
            BODY,
            context=config,
            schedule=Schedule(
                steps=1000, rounds=1, batch=BATCH, learning_rate=0.001, weight_decay=0.05
            ),
        )
        with tempfile.TemporaryDirectory() as folder:
            network = train_context(
                recipe, batches(*data["train"], config.slices), hardware, Path(folder)
            )
        print(
            f"{name}: {measure(ContextDetector(network, hardware), *data['held out'])}", flush=True
        )


if __name__ == "__main__":
    main()
